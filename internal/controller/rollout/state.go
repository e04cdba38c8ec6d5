package rollout

import (
	"cmp"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// UnreachableReason is that of a member's Ready condition while its cluster does not answer.
const UnreachableReason = "ClusterUnreachable"

const tryingAgain = "trying again"

// maxMessage keeps the status of a Fleet whose clusters all fail within an object's size.
const maxMessage = 300

// stateOf reads a member that has had its turn. While it runs again, at its
// interval or to retry, what it showed before still stands.
func stateOf(member *api.Kustomization, before fleet.State) (fleet.State, string) {
	ready := apimeta.FindStatusCondition(member.Status.Conditions, meta.ReadyCondition)
	isStale := ready == nil || ready.ObservedGeneration != member.Generation
	switch {
	case member.Spec.Suspend:
		return fleet.Suspended, ""
	case isStale && before == fleet.Failed:
		return before, tryingAgain
	case isStale:
		return fleet.Updating, ""
	case member.Status.Rollback != nil && member.Spec.Member.BackTo == "":
		return fleet.Failed, "it is rolled back to run " + shorten(member.Status.Rollback.Run)
	case ready.Reason == UnreachableReason && before == fleet.Failed: // the rollout may be what took it down
		return before, "it failed, and now " + shorten(ready.Message)
	case ready.Reason == UnreachableReason:
		return fleet.Unreachable, shorten(ready.Message)
	case ready.Status == metav1.ConditionTrue:
		if held := apimeta.FindStatusCondition(member.Status.Conditions, api.DeletionsHeldCondition); held != nil {
			return fleet.Healthy, shorten(held.Message)
		}
		return fleet.Healthy, ""
	case ready.Reason == meta.DependencyNotReadyReason, ready.Reason == api.ChangeHeldReason && before != fleet.Failed:
		return fleet.Updating, shorten(ready.Message)
	case ready.Status == metav1.ConditionFalse:
		return fleet.Failed, shorten(ready.Message)
	case before == fleet.Failed:
		return before, tryingAgain
	case before == fleet.Healthy:
		return before, ""
	}
	return fleet.Updating, ""
}

// pruningStateOf returns the state of a member that is Ready. Until its deletions are done, it has not tried all of the rollout.
func pruningStateOf(member *api.Kustomization, before fleet.State) fleet.State {
	switch {
	case apimeta.IsStatusConditionTrue(member.Status.Conditions, api.DeletionsHeldCondition):
		return fleet.DeletionsHeld
	case before != fleet.Healthy && len(member.Status.Deletions.In(api.DeletionWaiting, api.DeletionDue)) > 0:
		return fleet.Updating
	}
	return fleet.Healthy
}

// awaitsHealth reports whether a member has applied its spec, and has not been healthy with it.
func awaitsHealth(member *api.Kustomization) bool {
	healthy := apimeta.FindStatusCondition(member.Status.Conditions, meta.HealthyCondition)
	wasChecked := healthy != nil && healthy.ObservedGeneration == member.Generation
	return wasChecked && member.Status.ObservedGeneration != member.Generation
}

// revisionOf returns the revision that has failed in a member's cluster, or else the one that it runs.
func revisionOf(member *api.Kustomization, state fleet.State) string {
	own, _ := stateOf(member, state)
	if own == fleet.Failed && member.Status.Rollback == nil {
		return cmp.Or(member.Spec.Member.Revision, member.Status.LastAttemptedRevision)
	}
	return member.Status.LastAppliedRevision
}

func shorten(text string) string { return phrase.Clip(text, maxMessage) }
