package provenance

import (
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/stages"
)

// Patch is one patch in one run. A base or component that the run uses twice gives one Patch.
type Patch struct {
	// At is where its list entry was written, and Source the source of that file.
	At     string `json:"at"`
	Source string `json:"source,omitempty"`
	// Name is its place in its list, such as spec.patches[0].
	Name string `json:"name"`
	// File holds its text, unless that is inline.
	File    string           `json:"file,omitempty"`
	Type    stages.PatchType `json:"type,omitempty"`
	Target  string           `json:"target,omitempty"`
	Stage   stages.Name      `json:"stage"`
	Verdict Verdict          `json:"verdict"`
	// Matched names the objects that it selected, changed or not.
	Matched []string `json:"matched"`
	Changes []Change `json:"changes"`

	run     *Run
	steps   []int
	visible Filter
}

// Step returns the step in which the patch first ran.
func (p *Patch) Step() *stages.Step { return &p.run.steps[p.steps[0]] }

// Steps returns the index of each step in which the patch ran.
func (p *Patch) Steps() []int { return p.steps }

// Run returns the run that holds the patch.
func (p *Patch) Run() *Run { return p.run }

// AtStep returns a copy of the patch that has only one of its [Patch.Steps].
func (p *Patch) AtStep(step int) *Patch {
	single := *p
	single.steps = []int{step}
	return &single
}

// Use returns what [Patch.Step] recorded of the patch.
func (p *Patch) Use() *stages.PatchUse { return p.Step().Patch }

// Patches lists the run's patches, with the verdicts that this run alone can give.
// Package findings settles those that depend on other runs.
func (r *Run) Patches() []*Patch {
	type place struct {
		at          stages.Position
		field, file string
	}
	patches := []*Patch{}
	known := map[place]*Patch{}
	for i := range r.steps {
		step := &r.steps[i]
		if step.Patch == nil || step.Rehearsed {
			continue
		}
		key := place{step.At, step.Field, step.File}
		if known[key] == nil {
			at := r.Original(step.At)
			known[key] = &Patch{
				At: at.String(), Source: at.Source, Name: step.Field, File: r.WithOriginalPaths(step.File), Type: step.Patch.Type,
				Target: r.decryptedMask.Redact(DescribeTarget(step.Patch.Target)), Stage: step.Stage, Changes: []Change{}, run: r,
			}
			patches = append(patches, known[key])
		}
		known[key].steps = append(known[key].steps, i)
	}
	for _, patch := range patches {
		patch.Matched = NamesOf(patch.MatchedObjects())
		patch.collectChanges()
		patch.Verdict = patch.ownVerdict()
	}
	return patches
}

// MatchedObjects returns the objects that the patch selected, once for each of its steps.
func (p *Patch) MatchedObjects() []*Object {
	var objects []*Object
	for _, step := range p.steps {
		for _, id := range p.run.steps[step].Patch.Matched {
			objects = append(objects, p.run.allObjects[id])
		}
	}
	return objects
}

// VisitEffects calls visit with each object that the patch changed or deleted.
func (p *Patch) VisitEffects(visit func(o *Object, step int, effect stages.Effect)) {
	p.run.visitEffects(p.steps, visit)
}

func (p *Patch) collectChanges() {
	p.VisitEffects(func(o *Object, step int, effect stages.Effect) {
		if p.visible.Passes(o) {
			p.Changes = append(p.Changes, o.maskedEffect(step, effect)...)
		}
	})
}

func (p *Patch) ownVerdict() Verdict {
	switch {
	case p.run.hasFailedIn(p.steps):
		return Failed
	case p.Use().Deferred:
		return Deferred
	case len(p.Matched) == 0 && p.Use().MayMatchNothing():
		return Idle
	case len(p.Matched) == 0:
		return Unmatched
	case len(p.Changes) == 0:
		return Unchanged
	case !p.run.keepsEffectOf(p.steps):
		return Overridden
	}
	return Applied
}

// Verdicts returns what became of the patch in each object that it selected, by name.
func (p *Patch) Verdicts() map[string]Verdict {
	verdicts := map[string]Verdict{}
	for _, name := range p.Matched {
		verdicts[name] = Unchanged
		if p.Verdict == Failed {
			verdicts[name] = Failed
		}
	}
	p.VisitEffects(func(o *Object, step int, effect stages.Effect) {
		if name := o.Name(); verdicts[name] == Unchanged || verdicts[name] == Overridden {
			verdicts[name] = Overridden
			if o.keeps(step, effect) {
				verdicts[name] = Applied
			}
		}
	})
	return verdicts
}

// Covers reports whether the patch is listed or written at a line of file, or anywhere in file for line 0.
func (p *Patch) Covers(file string, line int) bool { return p.run.IsPatchAt(p.steps[0], file, line) }

// IsPatchAt reports whether a step is a patch that [Patch.Covers] the line of file.
func (r *Run) IsPatchAt(index int, file string, line int) bool {
	step := &r.steps[index]
	switch {
	case step.Patch == nil:
		return false
	case file == r.WithOriginalPaths(step.File):
		return true
	case file != r.Original(step.At).File:
		return false
	}
	last := step.At.Line
	if text := step.Patch.TextAt; text.File == step.At.File {
		last = text.Line + strings.Count(strings.TrimRight(step.Patch.Text, "\n"), "\n")
	}
	inEntry := step.At.Line <= line && line <= last
	return line == 0 || inEntry
}

// Filtered returns a copy of the patch whose Changes and History cover only the objects that pass.
func (p *Patch) Filtered(shown Filter) *Patch {
	narrowed := *p
	narrowed.visible = shown
	narrowed.Changes = []Change{}
	narrowed.collectChanges()
	return &narrowed
}

// DescribeTarget writes a patch's target on one line, such as "kind=Deployment name=web".
func DescribeTarget(target *kustomize.Selector) string {
	if target == nil {
		return ""
	}
	var terms []string
	for _, field := range [][2]string{
		{"group", target.Group}, {"version", target.Version}, {"kind", target.Kind}, {"name", target.Name}, {"namespace", target.Namespace},
		{"labelSelector", target.LabelSelector}, {"annotationSelector", target.AnnotationSelector},
	} {
		if field[1] != "" {
			terms = append(terms, field[0]+"="+field[1])
		}
	}
	if len(terms) == 0 {
		return "{}"
	}
	return strings.Join(terms, " ")
}

// PatchFiles returns the files that list or hold the patches which changed the object.
func (o *Object) PatchFiles() (files []string) {
	for _, e := range o.events {
		files = withPatchFiles(files, &o.run.steps[e.step])
	}
	return files
}

// DeletingPatchFiles is [Object.PatchFiles] for the patches that deleted an object.
func (r *Run) DeletingPatchFiles() (files []string) {
	for _, o := range r.allObjects {
		if step, deleted := o.DeletedBy(); deleted {
			files = withPatchFiles(files, &r.steps[step])
		}
	}
	return files
}

func withPatchFiles(files []string, step *stages.Step) []string {
	for _, file := range []string{step.At.File, step.File} {
		if step.Patch != nil && file != "" && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}
