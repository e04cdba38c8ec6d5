package fleet

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// comparison tells whether what a Fleet is offered renders like an earlier rollout.
type comparison struct {
	trials   trials
	offer    fleetv1.Rollout
	snapshot *rollout.Snapshot
	members  map[string]*api.Kustomization
}

// target returns the rollout that is due. It may return [errRendering].
func (c comparison) target(ctx context.Context, f *fleetv1.Fleet) (due, error) {
	var err error
	rendersAlike := func(earlier fleetv1.Rollout) (alike bool) {
		if err == nil {
			alike, err = c.rendersAlike(ctx, earlier)
		}
		return alike
	}
	if !rollout.IsHeld(f) {
		target := rollout.Target(f, c.offer, rendersAlike)
		return due{rollout: target}, err
	}
	recheck, note, err := c.recheck(ctx, f.Status.Rollout)
	if err != nil {
		return due{}, err
	}
	result := due{rollout: rollout.TargetWhileHeld(f, c.offer, recheck, rendersAlike)}
	if result.rollout.ID == f.Status.Rollout.ID {
		result.note = note
	}
	if recheck.Objects == rollout.Broken { // the cause may pass, as an outage of a key service does
		result.wait = failureStands
	}
	return result, err
}

// rendersAlike reports false if in doubt, since a needless rollout harms no cluster. It may return [errRendering].
func (c comparison) rendersAlike(ctx context.Context, earlier fleetv1.Rollout) (bool, error) {
	if earlier.Inputs.Snapshot == "" {
		return c.rendersLikeMembers(ctx, earlier.ID)
	}
	if earlier.Inputs.Template != c.offer.Inputs.Template {
		return c.rendersLikeOtherTemplate(ctx, earlier)
	}
	ofRun, unchanged, err := c.readsLikeRun(ctx, earlier.Inputs.Run)
	if unchanged || err != nil {
		return unchanged, err
	}
	before, err := ReadSnapshot(ctx, c.trials.env, earlier.Inputs.Snapshot)
	switch {
	case err != nil:
		return false, err
	case before != nil:
		return c.trials.alike(ctx, before, c.snapshot)
	case ofRun != nil:
		return c.trials.alike(ctx, ofRun, c.snapshot)
	}
	return false, nil
}

// readsLikeRun reports whether the offer differs from a run's inputs only in files that it did not read. It also returns the run's snapshot, or nil.
func (c comparison) readsLikeRun(ctx context.Context, run string) (*rollout.Snapshot, bool, error) {
	rendered, err := c.payloadsOf(ctx, run)
	if err != nil {
		return nil, false, err
	}
	ofRun, err := ReadSnapshot(ctx, c.trials.env, stages.SnapshotSlot.Digest(rendered))
	if ofRun == nil || !ofRun.HasTemplateOf(c.offer) {
		return nil, false, err
	}
	unchanged, err := c.onlyUnreadFilesDiffer(ctx, rendered, *ofRun)
	return ofRun, unchanged, err
}

// payloadsOf returns none for a run that the log lacks.
func (c comparison) payloadsOf(ctx context.Context, run string) (*stages.Payloads, error) {
	env := c.trials.env
	if run == "" {
		return env.Engine.NewPayloads(), nil
	}
	events, err := env.Engine.Log.Run(ctx, run)
	if errors.Is(err, store.ErrNoRun) {
		return env.Engine.NewPayloads(), nil
	}
	if err != nil {
		return nil, err
	}
	return env.RunOf(events...).Payloads(), nil
}

func (c comparison) onlyUnreadFilesDiffer(ctx context.Context, rendered *stages.Payloads, then rollout.Snapshot) (bool, error) {
	pins, err := pinsOf(ctx, c.trials.env, then)
	if err != nil || pins != c.offer.Inputs.Pins || !stages.ObjectsSlot.IsSet(rendered) {
		return false, err
	}
	return readsUnchanged(ctx, rendered, c.snapshot.Artifact.Tree)
}

// rendersLikeMembers is for a rollout of an earlier release, which has no snapshot. Only its members' renders show what it was.
func (c comparison) rendersLikeMembers(ctx context.Context, id string) (bool, error) {
	compared := map[string]bool{}
	var unfinished error
	for _, cluster := range c.trials.clusters {
		member := c.members[cluster.Name]
		wanted, err := rollout.Member(c.trials.fleet, cluster, fleetv1.Rollout{})
		if err != nil || member == nil || member.Spec.Member.Rollout != id {
			continue
		}
		variant := rollout.Variant(wanted)
		if compared[variant] || rollout.Variant(member) != variant {
			continue
		}
		own, err := OwnRender(ctx, c.trials.env, member)
		if err != nil {
			return false, err
		}
		if own == nil {
			continue
		}
		compared[variant] = true
		same, err := c.trials.gives(ctx, wanted, c.snapshot, *own)
		if errors.Is(err, errRendering) {
			unfinished = err
		} else if !same {
			return false, err
		}
	}
	return unfinished == nil, unfinished
}
