package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
)

// Entry is an entry of images, replacements or replicas, or a generator that merges, in one run.
// A base or component that the run uses twice gives one Entry.
type Entry struct {
	// At is where it was written, and Source the source of that file.
	At     string `json:"at"`
	Source string `json:"source,omitempty"`
	// Name is its place in its list, such as images[0].
	Name    string      `json:"name"`
	Stage   stages.Name `json:"stage"`
	Verdict Verdict     `json:"verdict"`
	// Objects names those that it changed.
	Objects []string `json:"objects"`
	Changes []Change `json:"changes"`

	run     *Run
	steps   []int
	visible Filter
}

// isEntry counts a generator only if it has created nothing, and so has merged or failed.
func isEntry(step *stages.Step) bool {
	switch step.Kind {
	case stages.StepImages, stages.StepReplacements, stages.StepReplicas:
		return true
	case stages.StepGenerator:
		return !slices.ContainsFunc(step.Effects, func(effect stages.Effect) bool { return effect.Created != nil })
	}
	return false
}

// Entries lists the run's entries. One that changed nothing is Unchanged, until package findings sees that it is Unmatched.
func (r *Run) Entries() (entries []*Entry) {
	type place struct {
		at    stages.Position
		field string
	}
	known := map[place]*Entry{}
	for i := range r.steps {
		step := &r.steps[i]
		if !isEntry(step) || step.Rehearsed {
			continue
		}
		key := place{step.At, step.Field}
		if known[key] == nil {
			at := r.Original(step.At)
			known[key] = &Entry{At: at.String(), Source: at.Source, Name: step.Field, Stage: step.Stage, run: r}
			entries = append(entries, known[key])
		}
		known[key].steps = append(known[key].steps, i)
	}
	for _, entry := range entries {
		entry.collectChanges()
		entry.Verdict = entry.ownVerdict()
	}
	return entries
}

// Step returns the step in which the entry first ran.
func (e *Entry) Step() *stages.Step { return &e.run.steps[e.steps[0]] }

// Steps returns the index of each step in which the entry ran.
func (e *Entry) Steps() []int { return e.steps }

// Run returns the run that holds the entry.
func (e *Entry) Run() *Run { return e.run }

func (e *Entry) collectChanges() {
	e.Objects = []string{}
	e.Changes = []Change{}
	e.run.visitEffects(e.steps, func(o *Object, step int, effect stages.Effect) {
		if e.visible.Passes(o) {
			e.Objects = append(e.Objects, o.Name())
			e.Changes = append(e.Changes, o.maskedEffect(step, effect)...)
		}
	})
}

func (e *Entry) ownVerdict() Verdict {
	switch {
	case e.run.hasFailedIn(e.steps):
		return Failed
	case len(e.Changes) == 0:
		return Unchanged
	case !e.run.keepsEffectOf(e.steps):
		return Overridden
	}
	return Applied
}

// Filtered returns a copy of the entry that covers only the objects that pass.
func (e *Entry) Filtered(shown Filter) *Entry {
	narrowed := *e
	narrowed.visible = shown
	narrowed.collectChanges()
	return &narrowed
}

// History returns what the entry did to each object that it changed.
func (e *Entry) History() (history []HistoryEntry) {
	e.run.visitEffects(e.steps, func(o *Object, step int, _ stages.Effect) {
		if e.visible.Passes(o) {
			history = append(history, o.historyAt(step)...)
		}
	})
	return history
}

// Covers reports whether the entry is written at a line of file, or anywhere in file for line 0.
func (e *Entry) Covers(file string, line int) bool {
	at := e.run.Absolute(e.Step().At)
	if file != e.run.Original(at).File {
		return false
	}
	last := at.Line
	for run := e.run; run != nil; run = run.Parent {
		if run.Source == at.Source && run.tree.HasFile(at.File) {
			last = lastLineOfEntry(run.Lines(at.File), at.Line)
			break
		}
	}
	isInEntry := at.Line <= line && line <= last
	return line == 0 || isInEntry
}

// lastLineOfEntry goes by indentation. Lines count from 1.
func lastLineOfEntry(lines []string, first int) (last int) {
	indentation := func(line int) int { return len(lines[line-1]) - len(strings.TrimLeft(lines[line-1], " ")) }
	last = first
	for line := first + 1; first > 0 && line <= len(lines); line++ {
		if text := strings.TrimSpace(lines[line-1]); text == "" || strings.HasPrefix(text, "#") {
			continue
		}
		if indentation(line) <= indentation(first) {
			break
		}
		last = line
	}
	return last
}
