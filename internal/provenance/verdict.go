package provenance

import (
	"slices"
	"strconv"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Verdict is what became of a patch or an [Entry] in a run.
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

func (r *Run) visitEffects(steps []int, visit func(o *Object, step int, effect stages.Effect)) {
	for _, step := range steps {
		for _, effect := range r.steps[step].Effects {
			visit(r.allObjects[effect.Object], step, effect)
		}
	}
}

func (r *Run) hasFailedIn(steps []int) bool {
	return slices.ContainsFunc(steps, func(step int) bool { return r.steps[step].Failed })
}

// keepsEffectOf reports whether anything that the steps did is left at the end.
func (r *Run) keepsEffectOf(steps []int) (kept bool) {
	r.visitEffects(steps, func(o *Object, step int, effect stages.Effect) { kept = kept || o.keeps(step, effect) })
	return kept
}

// keeps reports whether anything of a step's effect is left at the end.
func (o *Object) keeps(step int, effect stages.Effect) bool {
	if by, deleted := o.DeletedBy(); deleted && o.run.steps[by].Patch != nil {
		return by == step
	}
	kept := false
	o.fold().root.walk("", func(_ string, f *field) {
		setByPatch := f.isLeaf() && o.author(f).step == step
		kept = kept || setByPatch
		for _, gone := range f.removed {
			kept = kept || gone.step == step
		}
	})
	if kept {
		return true
	}
	// Entries that were removed from a list or reordered leave no trace in the fold.
	unmarked := func(c jsondoc.Change) bool { return c.Op == jsondoc.Remove && isIndex(c.Field) }
	notMoved := func(c jsondoc.Change) bool { return c.Op != jsondoc.Move }
	return slices.ContainsFunc(effect.Changes, unmarked) || !slices.ContainsFunc(effect.Changes, notMoved)
}

func isIndex(pointer string) bool {
	keys := jsondoc.SplitPointer(pointer)
	_, err := strconv.Atoi(keys[len(keys)-1])
	return err == nil
}
