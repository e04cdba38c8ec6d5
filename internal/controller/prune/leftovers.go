package prune

import (
	"cmp"
	"slices"

	"github.com/sluice-gitops/sluice/api"
)

// leftovers returns the objects that no upgrade will delete, and that the run does not render: those
// that earlier upgrades have left in place, and those that only failed revisions have.
func (r ReleaseRequest) leftovers() []ID {
	entries := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Self.Status.Leftovers, r.Forecast.Stranded, r.Forecast.TakenOver))))
	dropped := r.dropped()
	return slices.DeleteFunc(r.notRendered(entries), func(id ID) bool { return slices.Contains(dropped, id) })
}

// renderedLeftovers returns the ids of the leftovers that the run renders again. They stay listed until a revision
// with them is deployed, since an upgrade that fails would lose track of them.
func (r ReleaseRequest) renderedLeftovers() (entries []string) {
	rendered := manifestOf(r.Self, r.Render, false)
	for _, id := range parseIDs(r.Self.Status.Leftovers) {
		if rendered[id] {
			entries = append(entries, id.String())
		}
	}
	return entries
}

// judgeLeftovers gives the state Held or Due to the leftovers that the guard or a person has decided on, and none to the rest.
func judgeLeftovers(request ReleaseRequest) (left []*staleObject) {
	saved := request.Self.Status.Deletions.Fates()
	for _, id := range request.leftovers() {
		fate, listed := saved.Of(nameOf(id))
		if !listed || fate.Replace {
			fate = api.DeletionFate{Cause: request.Run.Cause, Run: request.Run.ID}
		}
		object := &staleObject{Removal: Removal{ID: id}, DeletionFate: fate}
		staysHeld := object.State == api.DeletionHeld && !request.Policy.Off
		reason := whyGuarded(id)
		// The guard has judged what the status lists. Anything else that a failed revision did not create may be someone's own.
		if !listed && !slices.Contains(request.Forecast.Stranded, id.String()) {
			reason = cmp.Or(reason, "a revision that failed took it over, and did not create it")
		}
		switch {
		case object.isApproved(), staysHeld:
		case reason != "" && !request.Policy.Off:
			object.setState(api.DeletionHeld, reason)
		default:
			object.setState("", "")
		}
		left = append(left, object)
	}
	return left
}

// pendingMoves returns the objects that the run drops, and that another owner renders but has yet to apply.
func pendingMoves(request ReleaseRequest) (moving []*staleObject) {
	for _, id := range request.dropped() {
		if request.Moves.Pending[id.String()] != "" {
			moving = append(moving, &staleObject{Removal: Removal{ID: id}, DeletionFate: api.DeletionFate{Cause: request.Run.Cause, Run: request.Run.ID}})
		}
	}
	return moving
}

// PlanUninstall says which leftovers go with a deleted HelmRelease. Only those that are due do. The guard has
// yet to judge one that a failure has left, which may be someone's own, or part of a release that is handed over.
func PlanUninstall(request ReleaseRequest) ReleasePlan {
	plan := ReleasePlan{Leftovers: request.Self.Status.Leftovers}
	saved := request.Self.Status.Deletions.Fates()
	for _, id := range parseIDs(plan.Leftovers) {
		fate, _ := saved.Of(nameOf(id))
		if fate.State == api.DeletionDue || request.Policy.Off {
			plan.Delete = append(plan.Delete, id.String())
		}
	}
	return plan
}

// settleLeftover lets the other owners decide what the guard has not.
func settleLeftover(object *staleObject, moves Moves) {
	switch owner := moves.ownerOf(object.ID); {
	case owner != "":
		object.setState(api.DeletionMoving, owner+" renders it now")
		object.To = owner
	case object.State != "":
	case moves.Peers != Settled:
		object.awaitOwner(moves.Peers, moves.WaitsFor)
	default:
		object.setState(api.DeletionDue, "")
	}
}
