package prune

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
)

// mayHaveGainedEarlier reports whether an earlier commit has changed a release that cannot show the effect. A single
// value can add any object, so nothing but a render tells whether a stale object has moved there. The chart may be nil.
func (p planner) mayHaveGainedEarlier(state *peerState, release *api.HelmRelease, chart *sourcev1.HelmChart) bool {
	isStuck := release.Spec.Suspend || release.Status.Rollback != nil || p.wasFailing(release.Generation, release.Status.Conditions)
	isInSource := chart != nil || p.hasParentInSource(state, release)
	return isStuck && isInSource && takesOwnership(release) && !p.snapshot.HasRenderedInputs(release)
}
