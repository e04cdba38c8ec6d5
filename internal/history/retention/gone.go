package retention

import (
	"context"

	"github.com/sluice-gitops/sluice/store"
)

// forget drops the whole chain of an object that left the cluster longer ago than runs are kept.
func (k *Keeper) forget(ctx context.Context, c *chain) (Trimmed, error) {
	trimmed := Trimmed{Object: c.object}
	if !k.DryRun {
		if err := k.dropChain(ctx, c); err != nil {
			return trimmed, err
		}
	}
	for _, r := range c.runs {
		k.count(&trimmed, r)
	}
	delete(k.chains, c.object)
	return trimmed, nil
}

func (k *Keeper) dropChain(ctx context.Context, c *chain) error {
	final := checkpointAt(c.newest())
	final.Object, final.Final = c.object, true
	if err := k.Engine.Content.SetCheckpoint(ctx, final); err != nil {
		return err
	}
	if err := k.Engine.Bus.DropChain(ctx, c.object, final.Sequence); err != nil {
		return err
	}
	// An object that came back just now may have linked to what was dropped.
	if head, err := k.Engine.Log.Head(ctx, c.object); err != nil || head.Sequence != 0 {
		return err
	}
	return k.Engine.Content.DropFinalCheckpoint(ctx, c.object)
}

// checkpoint returns the chain's own checkpoint, and drops one that an earlier object of its name has left.
func (k *Keeper) checkpoint(ctx context.Context, c *chain) (store.Checkpoint, error) {
	checkpoint, err := k.Engine.Content.Checkpoint(ctx, c.object)
	if first := c.runs[0]; err != nil || !checkpoint.Final || !first.opens || first.last() <= checkpoint.Sequence || k.DryRun {
		return checkpoint, err
	}
	return store.Checkpoint{}, k.Engine.Content.DropFinalCheckpoint(ctx, c.object)
}
