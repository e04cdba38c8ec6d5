package rollout

import (
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// UnreachableReason is that of a member's Ready condition while its cluster does not answer.
const UnreachableReason = "ClusterUnreachable"

// maxMessage keeps the status of a Fleet whose clusters all fail within an object's size.
const maxMessage = 300

// stateOf reads a member that has had its turn. While it runs again, at its
// interval or to retry, what it showed before still stands.
func stateOf(member *api.Kustomization, before fleet.State) (fleet.State, string) {
	ready := apimeta.FindStatusCondition(member.Status.Conditions, meta.ReadyCondition)
	switch {
	case member.Spec.Suspend:
		return fleet.Suspended, ""
	case ready == nil || ready.ObservedGeneration != member.Generation:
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
	case ready.Reason == meta.DependencyNotReadyReason:
		return fleet.Updating, shorten(ready.Message)
	case ready.Status == metav1.ConditionFalse:
		return fleet.Failed, shorten(ready.Message)
	case before == fleet.Failed:
		return before, "trying again"
	case before == fleet.Healthy:
		return before, ""
	}
	return fleet.Updating, ""
}

// MayCatchUp reports whether a member whose cluster was out of reach at its turn may apply its rollout now.
func MayCatchUp(f *fleet.Fleet, member *api.Membership) bool {
	status := f.Status
	if member.Rollout != status.Rollout.ID {
		return status.LastGood != nil && member.Rollout == status.LastGood.ID
	}
	retries := slices.ContainsFunc(status.Clusters, func(c fleet.ClusterStatus) bool { return c.Name == member.Cluster && c.State == fleet.Failed })
	goesOn := !IsPaused(f) && slices.Contains([]fleet.Phase{fleet.Progressing, fleet.AwaitingApproval, fleet.Complete}, status.Phase)
	return retries || goesOn
}

func shorten(text string) string { return phrase.Clip(text, maxMessage) }
