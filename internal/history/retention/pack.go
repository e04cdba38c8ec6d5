package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/store"
)

// minPackGrowth is how many messages the log must gain before packing is worth a read of all unpacked events.
const minPackGrowth = 256

// Pack stores past events together, and merges the index's rows of past revisions. No answer to any query changes.
// It does nothing until the log has a quarter more messages than it had after the last call.
func (k *Keeper) Pack(ctx context.Context) error {
	k.editing.Lock()
	defer k.editing.Unlock()
	before, err := k.Engine.Bus.Extent(ctx)
	if err != nil || k.DryRun {
		return err
	}
	k.messagesAfterPack = min(k.messagesAfterPack, before.Events)
	if before.Events < k.messagesAfterPack+max(k.messagesAfterPack/4, minPackGrowth) {
		return nil
	}
	sequences, err := k.packable(ctx, before.Last)
	if err == nil && len(sequences) > 0 {
		err = k.Engine.Content.AllowPacks(ctx)
	}
	if err == nil {
		err = k.Engine.Bus.Pack(ctx, sequences)
	}
	if err == nil {
		err = history.New(k.Engine.Bus, k.Engine.Content).MergeRevisions(ctx)
	}
	if err != nil {
		return fmt.Errorf("packing past events: %w", err)
	}
	k.messagesAfterPack = before.Events - min(uint64(len(sequences)), before.Events)
	return nil
}

// packable returns the events up to the sequence last that may be packed, in order.
func (k *Keeper) packable(ctx context.Context, last uint64) ([]uint64, error) {
	choice := packChoice{unsettled: map[bus.Key]*unsettledRun{}, waiting: map[string][]uint64{}}
	for record, err := range k.Engine.Bus.UnpackedEvents(ctx) {
		if err != nil {
			return nil, err
		}
		if record.Sequence > last {
			break
		}
		entry, err := store.Decode(record.Message)
		if err != nil {
			return nil, err
		}
		if !k.isDropped(entry) {
			choice.add(record.Name, entry)
		}
	}
	slices.Sort(choice.chosen)
	return choice.chosen, nil
}

// packChoice picks the events to pack, from the unpacked events in their order.
//
// An event is packed once its run is known not to be quiet, and a later such run has succeeded with an event of the
// same subject. So the newest event of a subject keeps its own message, also after quiet and failed runs are dropped.
type packChoice struct {
	// unsettled has each object's newest run, if that has not ended or may yet prove quiet.
	unsettled map[bus.Key]*unsettledRun
	// waiting has, by subject, the events that lack a later event.
	waiting map[string][]uint64
	chosen  []uint64
}

type unsettledRun struct {
	id         string
	mayBeQuiet bool
	// events has the sequences by subject.
	events map[string]uint64
	last   store.Entry
}

func (c *packChoice) add(subject string, entry store.Entry) {
	r := c.unsettled[entry.Object]
	if r == nil || r.id != entry.Run {
		if r != nil && r.isLasting(entry) {
			c.settle(r)
		}
		// A run that lacks its start has been packed in part, or is being dropped.
		mayBeQuiet := entry.Stage == store.Start && slices.Contains([]string{store.IntervalReason, store.RetryReason}, entry.Reason)
		r = &unsettledRun{id: entry.Run, mayBeQuiet: mayBeQuiet, events: map[string]uint64{}}
		c.unsettled[entry.Object] = r
	}
	r.events[subject] = entry.Sequence
	r.last = entry
	if entry.Ended() && !r.mayBeQuiet {
		c.settle(r)
		delete(c.unsettled, entry.Object)
	}
}

// isLasting reports whether the run is known not to be quiet, given an event of the next unpacked run.
func (r *unsettledRun) isLasting(start store.Entry) bool {
	endIsPacked := !r.last.Ended()
	return endIsPacked || cmp.Or(start.Anchor, start.Previous) == r.last.Digest
}

func (c *packChoice) settle(r *unsettledRun) {
	for subject, sequence := range r.events {
		if r.last.Ended() && r.last.Outcome == store.Succeeded {
			c.chosen = append(c.chosen, c.waiting[subject]...)
			c.waiting[subject] = nil
		}
		c.waiting[subject] = append(c.waiting[subject], sequence)
	}
}

// dropEvent drops an event, or leaves it to [Keeper.finishDrops] if it may be packed.
func (k *Keeper) dropEvent(ctx context.Context, sequence uint64) error {
	if k.Engine.Bus.MayBePacked(sequence) {
		k.dropLater(sequence)
		return nil
	}
	return k.Engine.Bus.DropEvent(ctx, sequence)
}

func (k *Keeper) dropLater(sequence uint64) {
	if k.undropped == nil {
		k.undropped = map[uint64]struct{}{}
	}
	k.undropped[sequence] = struct{}{}
}

// finishDrops writes each pack once for all chains. Then it removes the chains of the objects that are gone.
func (k *Keeper) finishDrops(ctx context.Context) error {
	if len(k.undropped) > 0 {
		left, err := k.Engine.Bus.DropEvents(ctx, slices.Sorted(maps.Keys(k.undropped)))
		k.undropped = nil
		for _, sequence := range left {
			k.dropLater(sequence)
		}
		if err != nil {
			return err
		}
	}
	var errs []error
	k.finals = slices.DeleteFunc(k.finals, func(final store.Checkpoint) bool {
		err := k.dropChain(ctx, final)
		errs = append(errs, err)
		return err == nil
	})
	return errors.Join(errs...)
}
