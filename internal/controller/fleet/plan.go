package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// step is what a Fleet should do now.
type step struct {
	rollout.Step
	// behind says why its rollout may not be the newest.
	behind *decision.NotReadyError
	// isPending says that ChangePolicies have yet to let a newer change through. Failure is set if that change does not render.
	isPending bool
	failure   *decision.NotReadyError
	// awaitsFleet says that nothing happens until another Fleet has got further.
	awaitsFleet bool
}

// plan observes the source and the clusters, and returns the step that is due, or a [decision.NotReadyError].
func (c *Controller) plan(ctx context.Context, f *fleetv1.Fleet, members map[string]*api.Kustomization) (step, error) {
	view, err := c.sourceView(ctx, f)
	if err != nil {
		return step{}, err
	}
	seen := rollout.Observed{Members: members}
	seen.Clusters, err = c.clustersOf(ctx, f, members)
	if err != nil {
		return step{}, err
	}
	seen.Holds, err = c.dependencyHolds(ctx, f, seen.Clusters, view.GetArtifact().Revision)
	if err != nil {
		return step{}, err
	}
	policies, err := c.newGate(ctx, f)
	if err != nil {
		return step{}, err
	}
	target, err := c.target(ctx, policies.governed(), view, seen)
	seen.Target = target.rollout
	if err == nil {
		err = policies.lookAhead(ctx, seen)
		target.wait = decision.Sooner(target.wait, policies.poll)
	}
	switch {
	case err != nil || !policies.set.MayHold():
	case target.lacksInputs: // what is held stays so, with its approvals
		policies.status.Change = f.Status.Change
		policies.isPending = f.Status.Change != nil
	default:
		err = policies.judge(ctx, seen)
	}
	if err != nil {
		return step{Step: rollout.Step{Wait: target.wait}}, err
	}
	waiting := maps.Clone(seen.Holds)
	next, err := c.stepTowards(ctx, policies, seen)
	isBusy := slices.ContainsFunc(next.Status.Clusters, func(cluster fleetv1.ClusterStatus) bool { return cluster.State == fleetv1.Updating })
	next.awaitsFleet = !isBusy && slices.ContainsFunc(next.Withheld, func(name string) bool { return waiting[name] != "" })
	if target.note != "" {
		next.Message += "; " + target.note
	}
	next.Wait = decision.Sooner(next.Wait, target.wait)
	next.behind = target.behind
	return next, err
}

// stepTowards returns the next step to seen.Target or, while that is pending, of the rollout that the Fleet has.
func (c *Controller) stepTowards(ctx context.Context, policies *gate, seen rollout.Observed) (next step, err error) {
	f := policies.governed()
	f.Spec.Waves = rollout.WavesInForce(f, policies.admission)
	planned := f
	if policies.isPending {
		seen.Target = *f.Status.Rollout.DeepCopy()
		snapshot, err := ReadSnapshot(ctx, c.env, seen.Target.Inputs.Snapshot)
		if snapshot == nil {
			next.Status = *f.Status.DeepCopy()
			policies.finish(&next, nil)
			return next, err
		}
		planned = rollout.WithTemplateOf(f, snapshot)
	}
	var verdicts map[string]*api.PendingChange
	if policies.set.MayHold() {
		verdicts, err = policies.holdClusters(ctx, planned, seen)
	}
	// Nobody has approved the last good rollout for a cluster that joins now.
	if good := rollout.LastGood(f, seen.Target); err == nil && good != nil && !policies.set.NeedsApproval() {
		seen.Good, err = ReadSnapshot(ctx, c.env, good.Inputs.Snapshot)
	}
	if err != nil {
		return next, err
	}
	next.Step, err = rollout.Next(planned, seen)
	if err != nil {
		return step{}, invalid(err.Error())
	}
	next.AddRemovals(f, seen, !c.env.Options.Guard.Off, time.Now())
	policies.finish(&next, verdicts)
	return next, nil
}
