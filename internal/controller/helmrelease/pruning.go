package helmrelease

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
)

// pruning is what remains to be done for a release that is in sync.
type pruning struct {
	decision.Followup
	judged admission
	// reapplied says that the run has met the request in [api.ReapplyAnnotation].
	reapplied bool
}

// observePruning judges the leftovers again, and says whether another run has more to do.
func (c *Controller) observePruning(ctx context.Context, release *api.HelmRelease, run *controller.Run) (next pruning, err error) {
	requested := requestedReapply(release)
	if len(release.Status.Leftovers)+len(requested) == 0 {
		return next, nil
	}
	cleared, _, err := controller.Payload(ctx, run, stages.ClearanceSlot)
	if err != nil {
		return next, err
	}
	next.judged, err = c.judge(ctx, run, c.newRequest(release, run))
	if err != nil {
		return next, err
	}
	moves := next.judged.moves
	next.reapplied = sets.New(cleared.Reapply...).HasAll(requested...)
	switch {
	case !cleared.Deletes(next.judged.plan.Delete):
		next.Trigger = decision.DeletionsDue
	case !cleared.HandsOver(moves.ToKustomization, moves.ToRelease) || !next.reapplied:
		next.Trigger = decision.Handover
	case moves.Peers.IsUnderWay():
		next.After = controller.PollAfter(run.Last().Time)
	}
	return next, nil
}

// recordPruning shows the leftovers, and ends a request to reapply that has been met.
func (r *reconciliation) recordPruning(ctx context.Context, observed pruning) error {
	r.object.Status.Deletions = observed.judged.plan.Deletions
	reconciler.MarkHeld(ctx, controller.ApplierOf(r.object), r.run, "")
	if observed.reapplied {
		if err := r.c.env.RemoveAnnotation(ctx, r.object, api.ReapplyAnnotation); err != nil {
			return err
		}
	}
	return errors.Join(source.RequestFetches(ctx, r.c.env, observed.judged.moves.Fetch), RequestReconciles(ctx, r.c.env, r.object.Status.Deletions))
}
