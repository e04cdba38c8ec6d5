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

// rendersAlike reports false if in doubt, since a needless rollout harms no cluster. It may return [errRendering].
func (c comparison) rendersAlike(ctx context.Context, earlier fleetv1.Rollout) (bool, error) {
	if earlier.Inputs.Snapshot == "" {
		return c.rendersLikeMembers(ctx, earlier.ID)
	}
	env := c.trials.env
	rendered, err := c.payloadsOf(ctx, earlier.Inputs.Run)
	if err != nil {
		return false, err
	}
	ofRun, err := ReadSnapshot(ctx, env, stages.SnapshotSlot.Digest(rendered))
	if err != nil {
		return false, err
	}
	if ofRun != nil {
		if unchanged, err := c.onlyUnreadFilesDiffer(ctx, rendered, *ofRun); unchanged || err != nil {
			return unchanged, err
		}
	}
	before, err := ReadSnapshot(ctx, env, earlier.Inputs.Snapshot)
	switch {
	case err != nil:
		return false, err
	case before != nil:
		return c.trials.alike(ctx, before, c.snapshot)
	case ofRun != nil:
		return c.trials.alike(ctx, ofRun, c.snapshot)
	}
	// The log is lost. A rollout would bring back the files that a rollback has rejected.
	return rollout.IsTakenBack(c.trials.fleet.Status, earlier) && rollout.HaveSameFiles(earlier, c.offer), nil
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
