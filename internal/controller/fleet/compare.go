package fleet

import (
	"context"
	"errors"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// comparison tells whether what a Fleet is offered renders like an earlier rollout.
type comparison struct {
	trials   trials
	view     sourcespec.View
	offer    fleetv1.Rollout
	snapshot *rollout.Snapshot
	clusters []rollout.Cluster
}

// rendersAlike reports false if in doubt, since a needless rollout harms no cluster. It may return [errRendering].
func (c comparison) rendersAlike(ctx context.Context, earlier fleetv1.Rollout) (bool, error) {
	if earlier.Inputs.Run == "" {
		return false, nil
	}
	env := c.trials.env
	artifact, _, err := source.Artifact(ctx, env, c.view)
	if err != nil {
		return false, err
	}
	if artifact.Revision != c.offer.Revision {
		return false, bus.ErrConflict // the log is ahead of the source's status
	}
	events, err := env.Engine.Log.Run(ctx, earlier.Inputs.Run)
	if errors.Is(err, store.ErrNoRun) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	rendered := env.RunOf(events...).Payloads()
	if !stages.SnapshotSlot.IsSet(rendered) { // the run is an earlier release's
		stages.SnapshotSlot.Refer(rendered, earlier.Inputs.Snapshot)
	}
	if stages.SnapshotSlot.Digest(rendered) == c.offer.Inputs.Snapshot {
		if unchanged, err := readsUnchanged(ctx, rendered, artifact); unchanged || err != nil {
			return unchanged, err
		}
	}
	snapshot, err := ReadSnapshot(ctx, env, stages.SnapshotSlot.Digest(rendered))
	if snapshot == nil {
		return false, err
	}
	before := renderInputs{filetree.Artifact{Revision: events.First().Revision, Tree: stages.TreeSlot.Digest(rendered)}, snapshot}
	return c.trials.alike(ctx, c.clusters, before, renderInputs{artifact, c.snapshot})
}

// readsUnchanged reports whether an artifact has all the files that a render read. The members of a Fleet all read the same.
func readsUnchanged(ctx context.Context, rendered *stages.Payloads, artifact filetree.Artifact) (bool, error) {
	if stages.RemotesSlot.IsSet(rendered) { // a remote base may have moved
		return false, nil
	}
	reads, readsErr := stages.ReadsSlot.Get(ctx, rendered)
	before, beforeErr := stages.ReadTree(ctx, rendered)
	after, afterErr := stages.GetTree(ctx, rendered.Content, artifact.Tree)
	err := errors.Join(readsErr, beforeErr, afterErr)
	if store.Lost(err) || errors.Is(err, stages.ErrEmptySlot) {
		return false, nil
	}
	return err == nil && reads.Unchanged(before, after), err
}
