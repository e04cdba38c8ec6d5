package retention

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// chain is an object's runs, oldest first.
type chain struct {
	object bus.Key
	runs   []*run
	// tail is set if the chain lacks the runs that [Keeper.SkipPast] skipped.
	tail bool
}

// run is as much of a run as retention needs.
type run struct {
	id        string
	sequences []uint64
	// started is false if an interrupted trim has dropped the run's first event.
	started bool
	// anchor is that of the first event. startsChain is set if no event came before that event.
	anchor      string
	startsChain bool
	// digest, time, ended and outcome are those of the last event.
	digest  string
	time    time.Time
	ended   bool
	outcome store.Outcome

	// passed has the [Milestones] that succeeded.
	passed []stages.Name
	// failedApply is the digest of what an unsuccessful apply recorded, until loadWrites turns it into wrote.
	failedApply string
	wrote       []string
	quiet       bool
}

func (r *run) last() uint64 { return r.sequences[len(r.sequences)-1] }

func (r *run) hasPassed(milestone stages.Name) bool { return slices.Contains(r.passed, milestone) }

// catchUp reads the events that were appended since the last call.
func (k *Keeper) catchUp(ctx context.Context) error {
	if k.chains == nil {
		k.chains = map[bus.Key]*chain{}
		k.dryRunDropped = map[string]bool{}
	}
	if k.unwritten == nil {
		k.unwritten = map[bus.Key]store.Checkpoint{}
	}
	// Stop at the log's current end, so that busy writers cannot keep a trim from starting.
	extent, err := k.Engine.Bus.Extent(ctx)
	if err != nil {
		return err
	}
	for entry, err := range k.Engine.Log.Events(ctx, bus.Key{}, k.lastRead+1) {
		if err != nil {
			return err
		}
		c := k.chains[entry.Object]
		switch {
		case c == nil && !k.skipped:
			c = &chain{object: entry.Object}
		case c == nil && entry.Stage == store.Start:
			c, err = k.tailBefore(ctx, entry)
			if err != nil {
				return err
			}
		}
		k.lastRead = entry.Sequence
		if c != nil {
			c.add(entry)
			k.chains[entry.Object] = c
		}
		if k.lastRead >= extent.Last {
			break
		}
	}
	return nil
}

func (c *chain) newest() *run { return c.runs[len(c.runs)-1] }

func (c *chain) add(entry store.Entry) {
	if len(c.runs) == 0 || c.newest().id != entry.Run {
		c.runs = append(c.runs, &run{id: entry.Run, started: entry.Stage == store.Start, anchor: entry.Anchor, startsChain: entry.Previous == ""})
	}
	r := c.newest()
	r.sequences = append(r.sequences, entry.Sequence)
	r.digest = entry.Digest
	r.time = entry.Time
	r.ended = entry.Ended()
	r.outcome = entry.Outcome
	stage := stages.Name(entry.Stage)
	succeeded := entry.Outcome == store.Succeeded
	switch {
	case succeeded && slices.Contains(Milestones(), stage):
		r.passed = append(r.passed, stage)
	case stage == stages.Apply:
		r.failedApply = entry.Payloads[string(stages.AppliedSlot)]
	}
}

// markQuiet marks the runs that a later run's anchor skips.
func (c *chain) markQuiet(checkpoint store.Checkpoint) {
	var anchor string
	for _, r := range slices.Backward(c.runs) {
		if r.last() <= checkpoint.Sequence {
			r.quiet = keptAs(checkpoint, r).Quiet
			continue
		}
		r.quiet = anchor != "" && anchor != r.digest
		if r.started {
			anchor = r.anchor
		}
	}
}

// keptAs returns the checkpoint's entry for a run, or the zero value if it has none.
func keptAs(checkpoint store.Checkpoint, r *run) store.KeptRun {
	if i := slices.IndexFunc(checkpoint.Kept, func(kept store.KeptRun) bool { return kept.Run == r.id }); i >= 0 {
		return checkpoint.Kept[i]
	}
	return store.KeptRun{}
}
