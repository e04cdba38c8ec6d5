package provenance

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Verdict is what became of a patch in a run.
type Verdict string

// The verdicts. docs/guides/patches.md explains them.
const (
	Applied    Verdict = "applied"
	Unchanged  Verdict = "unchanged"
	Overridden Verdict = "overridden"
	Unmatched  Verdict = "unmatched"
	Failed     Verdict = "failed"
	Deferred   Verdict = "deferred"
	Idle       Verdict = "idle"
)

// patchKey is equal for the uses of one written patch, in any run.
type patchKey struct {
	at     stages.Position
	file   string
	target kustomize.Selector
	// declared stands in for at, if no file accounts for a patch that is carried into charts.
	declared string
}

func (p *Patch) step() *stages.Step { return &p.run.steps[p.steps[0]] }

func (p *Patch) use() *stages.PatchUse { return p.step().Patch }

func (p *Patch) key() patchKey {
	switch use, at := p.use(), p.step().At; { // in a chart, it may have been given a target
	case use.Charts && at.File != "":
		return patchKey{at: p.run.absolute(at)}
	case use.Charts && use.InheritedFrom != nil:
		return patchKey{declared: fmt.Sprintf("%s spec.patches[%d]", use.InheritedFrom.Kustomization, use.InheritedFrom.Index)}
	case use.Charts:
		return patchKey{declared: p.run.Name + " " + p.Name}
	}
	return patchKey{at: p.run.absolute(p.step().At), file: p.File, target: *cmp.Or(p.use().Target, &kustomize.Selector{})}
}

// patches lists the run's patches, with the verdicts that the run alone gives.
func (r *Run) patches() []*Patch {
	type place struct {
		at          stages.Position
		field, file string
	}
	patches, known := []*Patch{}, map[place]*Patch{}
	for i := range r.steps {
		step := &r.steps[i]
		if step.Patch == nil || step.Rehearsed {
			continue
		}
		key := place{step.At, step.Field, step.File}
		if known[key] == nil {
			at := r.absolute(step.At)
			known[key] = &Patch{
				At: at.String(), Source: at.Source, Name: step.Field, File: step.File, Type: step.Patch.Type,
				Target: r.decryptedMask.Redact(describeTarget(step.Patch.Target)), Stage: step.Stage, Changes: []Change{}, run: r,
			}
			patches = append(patches, known[key])
		}
		known[key].steps = append(known[key].steps, i)
	}
	for _, patch := range patches {
		patch.Matched = namesOf(patch.matched())
		patch.collectChanges()
		patch.Verdict = patch.ownVerdict()
	}
	return patches
}

func (p *Patch) matched() []*Object {
	var objects []*Object
	for _, step := range p.steps {
		for _, id := range p.run.steps[step].Patch.Matched {
			objects = append(objects, p.run.known[id])
		}
	}
	return objects
}

// effects calls visit with each object that the patch changed or deleted.
func (p *Patch) effects(visit func(o *Object, step int, effect stages.Effect)) {
	for _, step := range p.steps {
		for _, effect := range p.run.steps[step].Effects {
			visit(p.run.known[effect.Object], step, effect)
		}
	}
}

func (p *Patch) collectChanges() {
	p.effects(func(o *Object, step int, effect stages.Effect) {
		if p.shown.Passes(o) {
			p.Changes = append(p.Changes, o.shownEffect(step, effect)...)
		}
	})
}

func (o *Object) shownEffect(step int, effect stages.Effect) (changes []Change) {
	switch {
	case effect.Created != nil:
		return []Change{{Object: o.Name(), Op: jsondoc.Add}}
	case effect.Deleted:
		return []Change{{Object: o.Name(), Op: jsondoc.Remove}}
	}
	for _, change := range effect.Changes {
		changes = append(changes, o.shownChange(step, change))
	}
	return changes
}

func (p *Patch) ownVerdict() Verdict {
	switch {
	case slices.ContainsFunc(p.steps, func(step int) bool { return p.run.steps[step].Failed }):
		return Failed
	case p.use().Deferred:
		return Deferred
	case len(p.Matched) == 0 && p.use().MayIdle():
		return Idle
	case len(p.Matched) == 0:
		return Unmatched
	case len(p.Changes) == 0:
		return Unchanged
	}
	survives := false
	p.effects(func(o *Object, step int, effect stages.Effect) { survives = survives || o.keeps(step, effect) })
	if !survives {
		return Overridden
	}
	return Applied
}

// Verdicts returns what became of the patch in each object that it selected, by name.
func (p *Patch) Verdicts() map[string]Verdict {
	verdicts := map[string]Verdict{}
	for _, name := range p.Matched {
		if verdicts[name] = Unchanged; p.Verdict == Failed {
			verdicts[name] = Failed
		}
	}
	p.effects(func(o *Object, step int, effect stages.Effect) {
		if name := o.Name(); verdicts[name] == Unchanged || verdicts[name] == Overridden {
			if verdicts[name] = Overridden; o.keeps(step, effect) {
				verdicts[name] = Applied
			}
		}
	})
	return verdicts
}

// keeps reports whether anything of a patch's effect is left at the end.
func (o *Object) keeps(step int, effect stages.Effect) bool {
	if by, deleted := o.deletedBy(); deleted && o.run.steps[by].Patch != nil {
		return by == step
	}
	kept := false
	o.fold().root.walk("", func(_ string, f *field) {
		kept = kept || f.isLeaf() && o.author(f).step == step
		for _, gone := range f.removed {
			kept = kept || gone.step == step
		}
	})
	if kept {
		return true
	}
	// Entries that were taken from a list, or put in another order, leave no mark.
	unmarked := func(c jsondoc.Change) bool { return c.Op == jsondoc.Remove && isIndex(c.Field) }
	moved := func(c jsondoc.Change) bool { return c.Op != jsondoc.Move }
	return slices.ContainsFunc(effect.Changes, unmarked) || !slices.ContainsFunc(effect.Changes, moved)
}

func isIndex(pointer string) bool {
	keys := jsondoc.SplitPointer(pointer)
	_, err := strconv.Atoi(keys[len(keys)-1])
	return err == nil
}

// judge settles the verdict of a patch that other runs may share, and says why one matched nothing.
func (a *analysis) judge(patch *Patch) {
	uses := a.shared[patch.key()]
	matchesElsewhere := slices.ContainsFunc(uses, func(use *Patch) bool { return len(use.Matched) > 0 })
	switch {
	case patch.Verdict == Failed:
		a.explainFailure(patch)
	case patch.Verdict == Idle && patch == uses[0] && !patch.use().Optional && !matchesElsewhere && a.allTried(uses):
		patch.Verdict = Unmatched
		a.explainUnmatched(patch, uses, stages.Warning, false)
		if report := a.reports[patch.run]; patch.run.Spec.Kustomization.StrictPatches && report.Error == "" {
			report.Objects, report.Error = kubeobj.Objects{}, "patches are strict, and "+describe(patch.step())+" matches nothing in any run that it reaches"
		}
	case patch.Verdict == Unmatched && !patch.use().MayIdle():
		severity := stages.Warning
		inComponent := slices.ContainsFunc(patch.step().Within, func(i stages.Inclusion) bool { return i.Component })
		if (matchesElsewhere || a.Partial && inComponent) && !patch.run.Spec.Kustomization.StrictPatches {
			severity = stages.Note
		}
		a.explainUnmatched(patch, []*Patch{patch}, severity, matchesElsewhere || severity == stages.Note)
	}
}

// allTried reports whether every run that the patch could reach has rendered with it.
func (a *analysis) allTried(uses []*Patch) bool {
	first := uses[0]
	top := first.run
	if first.use().Injected || first.use().InheritedFrom != nil {
		if top = top.Parent; top == nil {
			return !a.Partial // only its parent's runs could tell
		}
	}
	return !slices.ContainsFunc(a.runs, func(run *Run) bool {
		carries := slices.ContainsFunc(uses, func(use *Patch) bool { return use.run == run })
		switch {
		case carries && first.use().Charts && a.hasUnrenderedRelease(run):
			return true
		case first.reaches(run):
			return !carries || !run.complete()
		}
		return (carries || run.Parent == top && run.Kind == first.run.Kind) && !run.complete()
	})
}

// explainFailure adds to a patch's error what only the rest of the build can tell.
func (a *analysis) explainFailure(patch *Patch) {
	for _, step := range patch.steps {
		if missing := patch.run.steps[step].Patch.Missing; missing != nil && !patch.use().MayMiss() {
			failed := *patch
			failed.steps = []int{step}
			finding := a.findCause([]*Patch{&failed}, true)
			finding.Code, finding.Severity, finding.Title = stages.PatchFailed, stages.Warning, "patch names an object that is not there"
			finding.Position, finding.Target = patch.step().At, describeTarget(missing)
			a.add(patch.run, finding)
		}
	}
}

func (a *analysis) explainUnmatched(patch *Patch, uses []*Patch, severity stages.Severity, shared bool) {
	finding := a.findCause(uses, !shared)
	finding.Code, finding.Severity, finding.Title = stages.PatchUnmatched, cmp.Or(finding.Severity, severity), "patch matches nothing"
	finding.Position, finding.Target = patch.step().At, patch.Target
	switch {
	case shared:
		finding.Title = "shared patch matches nothing in some of its uses"
		finding.Detail, _, _ = strings.Cut(finding.Detail, ". ")
		finding.Fix, finding.Edits = "nothing, if it is meant only for the others", nil
		if severity == stages.Warning {
			finding.Fix = "patches are strict, so leave the base or component out of this Kustomization, or split it"
		}
	case patch.use().MayIdle():
		finding.Injected = patch.use().Injected
		finding.Title = "patch matches nothing in any run that it reaches"
	}
	a.add(patch.run, finding)
}
