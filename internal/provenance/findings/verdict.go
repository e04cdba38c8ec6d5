package findings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/kustomize"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// patchKey is equal for the uses of one written patch, in any run.
type patchKey struct {
	at     stages.Position
	file   string
	target kustomize.Selector
	// declared stands in for at, for a chart patch whose file is not known.
	declared string
}

func keyOf(p *provenance.Patch) patchKey {
	use := p.Use()
	at := p.Step().At
	// The key of a chart patch has no target, since Sluice may have added one.
	switch {
	case use.Charts && at.File != "":
		return patchKey{at: p.Run().Absolute(at)}
	case use.Charts && use.InheritedFrom != nil:
		return patchKey{declared: fmt.Sprintf("%s spec.patches[%d]", use.InheritedFrom.Kustomization, use.InheritedFrom.Index)}
	case use.Charts:
		return patchKey{declared: p.Run().Name + " " + p.Name}
	}
	return patchKey{at: p.Run().Absolute(p.Step().At), file: p.File, target: *cmp.Or(p.Use().Target, &kustomize.Selector{})}
}

// IsCopyOf reports whether a patch of a run below is one that was declared, or passed on, above.
func IsCopyOf(below, above *provenance.Patch) bool {
	origin := below.Use().InheritedFrom
	isDeclared := origin != nil && origin.Kustomization == above.Run().Name && above.Name == fmt.Sprintf("spec.patches[%d]", origin.Index)
	sameOrigin := origin != nil && above.Use().InheritedFrom != nil && *origin == *above.Use().InheritedFrom
	return isDeclared || sameOrigin || keyOf(below) == keyOf(above)
}

// judge settles the verdict of a patch that other runs may share, and says why one matched nothing.
func (a *analysis) judge(patch *provenance.Patch) {
	uses := a.shared[keyOf(patch)]
	matchesElsewhere := slices.ContainsFunc(uses, func(use *provenance.Patch) bool { return len(use.Matched) > 0 })
	switch {
	case patch.Verdict == provenance.Failed:
		a.explainFailure(patch)
	case patch.Verdict == provenance.Idle && patch == uses[0] && !patch.Use().Optional && !matchesElsewhere && a.allTried(uses):
		patch.Verdict = provenance.Unmatched
		a.explainUnmatched(patch, uses, stages.Warning, false)
		if report := a.reports[patch.Run()]; patch.Run().Spec.Kustomization.StrictPatches && report.Error == "" {
			report.Objects = kubeobj.Objects{}
			report.Error = "patches are strict, and " + provenance.DescribeStep(patch.Step()) + " matches nothing in any run that it reaches"
		}
	case patch.Verdict == provenance.Unmatched && !patch.Use().MayMatchNothing():
		severity := stages.Warning
		mayMatchUnseen := a.Partial && isInComponent(patch.Step())
		isShared := matchesElsewhere || mayMatchUnseen
		if isShared && !patch.Run().Spec.Kustomization.StrictPatches {
			severity = stages.Note
		}
		a.explainUnmatched(patch, []*provenance.Patch{patch}, severity, matchesElsewhere || severity == stages.Note)
	}
}

// allTried reports whether every run that the patch could reach has rendered with it.
func (a *analysis) allTried(uses []*provenance.Patch) bool {
	first := uses[0]
	top := first.Run()
	if first.Use().Injected || first.Use().InheritedFrom != nil {
		top = top.Parent
		if top == nil {
			return !a.Partial // without the parent, the other uses are not known
		}
	}
	return !slices.ContainsFunc(a.runs, func(run *provenance.Run) bool {
		carries := slices.ContainsFunc(uses, func(use *provenance.Patch) bool { return use.Run() == run })
		switch {
		case carries && first.Use().Charts && a.hasUnrenderedRelease(run):
			return true
		case reaches(first, run):
			return !carries || !run.Complete()
		}
		isSibling := run.Parent == top && run.Kind == first.Run().Kind
		mayCarry := carries || isSibling
		return mayCarry && !run.Complete()
	})
}

// explainFailure reports why the object that a failed patch names was missing.
func (a *analysis) explainFailure(patch *provenance.Patch) {
	for _, step := range patch.Steps() {
		if missing := patch.Run().Step(step).Patch.Missing; missing != nil && !patch.Use().MayMiss() {
			finding := a.findCause([]*provenance.Patch{patch.AtStep(step)}, true)
			finding.Code = stages.PatchFailed
			finding.Severity = stages.Warning
			finding.Title = "patch names an object that is not there"
			finding.Position = patch.Step().At
			finding.Target = provenance.DescribeTarget(missing)
			a.add(patch.Run(), finding)
		}
	}
}

func (a *analysis) explainUnmatched(patch *provenance.Patch, uses []*provenance.Patch, severity stages.Severity, shared bool) {
	finding := a.findCause(uses, !shared)
	finding.Code = stages.PatchUnmatched
	finding.Severity = cmp.Or(finding.Severity, severity)
	finding.Title = "patch matches nothing"
	finding.Position = patch.Step().At
	finding.Target = patch.Target
	switch {
	case shared:
		finding.Title = "shared patch matches nothing in some of its uses"
		finding.Detail, _, _ = strings.Cut(finding.Detail, ". ")
		finding.Fix = "nothing, if it is meant only for the others"
		finding.Edits = nil
		if severity == stages.Warning {
			finding.Fix = "patches are strict, so leave the base or component out of this Kustomization, or split it"
		}
	case patch.Use().MayMatchNothing():
		finding.Injected = patch.Use().Injected
		finding.Title = "patch matches nothing in any run that it reaches"
	}
	a.add(patch.Run(), finding)
}

// hasUnrenderedRelease reports whether the run has a HelmRelease whose objects are not known.
func (a *analysis) hasUnrenderedRelease(run *provenance.Run) bool {
	return slices.ContainsFunc(run.Rendered(), func(o *provenance.Object) bool { return kubeobj.IsHelmRelease(o.Final) && !a.isRendered(o) })
}

func (a *analysis) isRendered(release *provenance.Object) bool {
	run := provenance.ReleaseOf(a.runs, release)
	return run != nil && run.Complete()
}
