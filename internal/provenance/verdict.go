package provenance

import (
	"slices"
	"strconv"
	"strings"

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
		if f.isLeaf() {
			kept = kept || o.author(f).step == step || o.keepsPart(f, step)
		}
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

// keepsPart reports whether a text still has a part that step brought, such as an image's tag, after later steps have set other parts.
func (o *Object) keepsPart(f *field, step int) bool {
	own := slices.IndexFunc(f.writes, func(w write) bool { return w.step == step })
	if own < 0 || own == len(f.writes)-1 {
		return false
	}
	later := f.writes[own+1:]
	final := f.scalar
	if i := slices.IndexFunc(later, func(w write) bool { return !mayKeepPart(&o.run.steps[w.step]) }); i >= 0 {
		if o.author(f).step >= later[i].step {
			return false
		}
		final = later[i].from // before a variable was substituted, say
	}
	return slices.ContainsFunc(partsOf(later[0].from), func(part string) bool {
		return slices.Contains(partsOf(final), part) && !slices.Contains(partsOf(f.writes[own].from), part)
	})
}

func partsOf(value any) []string {
	text, _ := value.(string)
	return strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(":@/,= ", c) })
}

func isIndex(pointer string) bool {
	keys := jsondoc.SplitPointer(pointer)
	_, err := strconv.Atoi(keys[len(keys)-1])
	return err == nil
}
