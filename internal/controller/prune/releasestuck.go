package prune

import (
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// mayHaveGainedEarlier reports whether an earlier commit may have given a stale object to a release that cannot show it.
// To wait for every such release would stop all pruning while one is stuck. The chart may be nil.
func (p planner) mayHaveGainedEarlier(state *peerState, release *api.HelmRelease, chart *sourcev1.HelmChart, change sourceChange) bool {
	isStuck := release.Spec.Suspend || release.Status.Rollback != nil || p.wasFailing(release.Generation, release.Status.Conditions)
	isInSource := chart != nil || p.hasParentInSource(state, release)
	if !isStuck || !isInSource || !takesOwnership(release) {
		return false
	}
	unrendered := p.snapshot.Unrendered(release)
	if !unrendered.Changed {
		return false
	}
	isInChart := chart != nil && slices.ContainsFunc(unrendered.ChartEdits, change.mayTakeStaleObject)
	return isInChart || change.mayBelongTo(release)
}

// mayBelongTo reports whether a stale object is in a release's namespace, is named after the release, or is named in its values.
func (c sourceChange) mayBelongTo(release *api.HelmRelease) bool {
	namespace := helmspec.DesiredIdentity(release).Namespace
	var values []string
	if release.Spec.Values != nil {
		values = WordsIn(string(release.Spec.Values.Raw))
	}
	return slices.ContainsFunc(c.stale, func(o *staleObject) bool {
		isNamedAfter := strings.Contains("-"+o.ID.Name+"-", "-"+release.Name+"-")
		return o.ID.Namespace == namespace || isNamedAfter || slices.Contains(values, o.ID.Name)
	})
}
