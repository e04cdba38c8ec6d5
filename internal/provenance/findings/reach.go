package findings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

const patchStopsAbove stages.Code = "patch-stops-above"

// findUnreached reports objects of nested Kustomizations and charts that the patch would have changed.
func (a *analysis) findUnreached(patch *provenance.Patch) {
	use := patch.Use()
	if !use.Spec || use.Live || use.Target == nil || len(patch.Changes) == 0 {
		return
	}
	var unreached []*provenance.Object
	s := selectorOf(use)
	for _, run := range a.runs {
		if !run.DescendsFrom(patch.Run()) || isMadeByOperator(run) || reaches(patch, run) || slices.ContainsFunc(a.shared[keyOf(patch)], func(p *provenance.Patch) bool { return p.Run() == run }) {
			continue
		}
		for _, o := range run.Rendered() {
			if !o.IsChartCRD() && s.matches(o.Timeline(), o.TimelineIndex(patchTime(run, use))) && wouldChange(patch, o) {
				unreached = append(unreached, o)
			}
		}
	}
	if len(unreached) == 0 {
		return
	}
	run := unreached[0].Run()
	unreached = slices.DeleteFunc(unreached, func(o *provenance.Object) bool { return o.Run().Kind != run.Kind })
	where := "nested Kustomizations such as " + run.Name
	if run.IsRelease() {
		where = "charts such as that of " + run.Label()
	}
	edit, words := reachEdit(patch, run)
	a.addForPatch(patch, Finding{
		Code: patchStopsAbove, Severity: stages.Warning, Title: "patch stops above objects that would match", Target: patch.Target,
		Detail: fmt.Sprintf("a patch reaches only its own run, and not %s in %s", show.List(provenance.NamesOf(unreached)), where),
		Fix:    "if it is meant for them too, repeat it in " + placeForPatch(run), sluiceFix: words,
		Edits: []Edit{edit},
	})
}

// wouldChange reports whether the patch would change o. A value that a patch of o's own run chose does not count.
func wouldChange(p *provenance.Patch, o *provenance.Object) bool {
	differs := false
	p.VisitEffects(func(_ *provenance.Object, _ int, effect stages.Effect) {
		differs = differs || effect.Deleted || slices.ContainsFunc(effect.Changes, func(change jsondoc.Change) bool {
			value, found := o.Value(change.Field)
			if !found {
				return change.Op == jsondoc.Add || change.Op == jsondoc.Replace
			}
			return change.Op != jsondoc.Move && !jsondoc.Equal(value, change.To) && o.Run().Step(o.SetBy(change.Field)).Patch == nil
		})
	})
	return differs
}

// reaches reports whether the patch is passed down to a run below its own.
func reaches(p *provenance.Patch, run *provenance.Run) bool {
	recursive := p.Use().Recursive && run.DescendsFrom(p.Run()) && !isMadeByOperator(run)
	if !run.IsRelease() {
		return recursive
	}
	inScope := recursive || run.Parent == p.Run()
	return p.Use().Charts && inScope
}

// reachEdit returns the fields that the patch lacks to reach a run below its own, and the same in words.
func reachEdit(p *provenance.Patch, run *provenance.Run) (edit Edit, words string) {
	edit = Edit{}
	if run.IsRelease() && !p.Use().Charts {
		edit["charts"] = "true"
	}
	isOwnRelease := run.IsRelease() && run.Parent == p.Run()
	if !isOwnRelease && !p.Use().Recursive {
		edit["recursive"] = "true"
	}
	return edit, `add "` + strings.Join(slices.Sorted(maps.Keys(edit)), `: true" and "`) + `: true" to this patch`
}

// isMadeByOperator is true of a ResourceSet's run and those below it, to which no patch is passed down.
func isMadeByOperator(run *provenance.Run) bool {
	return run != nil && (run.IsResourceSet() || isMadeByOperator(run.Parent))
}
