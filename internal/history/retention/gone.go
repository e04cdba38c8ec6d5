package retention

import (
	"context"

	"github.com/sluice-gitops/sluice/store"
)

// dropGone drops the whole chain of an object that has left the cluster, and whose last run has expired.
func (k *Keeper) dropGone(ctx context.Context, c *chain) (Trimmed, error) {
	trimmed := Trimmed{Object: c.object}
	if !k.DryRun {
		if err := k.endChain(ctx, c); err != nil {
			return trimmed, err
		}
	}
	for _, r := range c.runs {
		k.count(&trimmed, r)
	}
	delete(k.chains, c.object)
	return trimmed, nil
}

// endChain writes the final checkpoint, and leaves the events to [Keeper.finishDrops].
func (k *Keeper) endChain(ctx context.Context, c *chain) error {
	final := checkpointAt(c.newest())
	final.Object = c.object
	final.Final = true
	if err := k.Engine.Content.SetCheckpoint(ctx, final); err != nil {
		return err
	}
	for _, r := range c.runs {
		for _, sequence := range r.sequences {
			if k.Engine.Bus.MayBePacked(sequence) {
				k.dropLater(sequence)
			}
		}
	}
	k.finals = append(k.finals, final)
	return nil
}

func (k *Keeper) dropChain(ctx context.Context, final store.Checkpoint) error {
	if err := k.Engine.Bus.DropChain(ctx, final.Object, final.Sequence); err != nil {
		return err
	}
	// An object that was just created again may have linked to what was dropped.
	if head, err := k.Engine.Log.Head(ctx, final.Object); err != nil || head.Sequence != 0 {
		return err
	}
	return k.Engine.Content.DropFinalCheckpoint(ctx, final.Object)
}

// refreshCheckpoint returns the chain's checkpoint. It drops a final checkpoint of an earlier object with the same name.
func (k *Keeper) refreshCheckpoint(ctx context.Context, c *chain) (store.Checkpoint, error) {
	if checkpoint, found := k.dryRun.checkpoints[c.object]; found {
		return checkpoint, nil
	}
	checkpoint, err := k.Engine.Content.Checkpoint(ctx, c.object)
	first := c.runs[0]
	isStale := checkpoint.Final && first.startsChain && first.last() > checkpoint.Sequence
	if err != nil || !isStale || k.DryRun {
		return checkpoint, err
	}
	return store.Checkpoint{}, k.Engine.Content.DropFinalCheckpoint(ctx, c.object)
}
