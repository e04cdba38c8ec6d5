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
	// tail marks one that has only the runs since the keeper skipped to the log's end.
	tail bool
}

// run is as much of a run as retention needs.
type run struct {
	id        string
	sequences []uint64
	// started is false for what an interrupted trim has left of a run.
	started bool
	// anchor and opens, which says that no event came before, are of the first event.
	anchor string
	opens  bool
	// digest, time, ended and outcome are of the last.
	digest  string
	time    time.Time
	ended   bool
	outcome store.Outcome

	fetched, rendered, applied bool
	// attempt is the digest of what an apply that did not pass has recorded, and wrote is read from it once.
	attempt string
	wrote   []string
	quiet   bool
}

func (r *run) last() uint64 { return r.sequences[len(r.sequences)-1] }

// catchUp reads the events that were appended since the last call.
func (k *Keeper) catchUp(ctx context.Context) error {
	if k.chains == nil {
		k.chains, k.pretended = map[bus.Key]*chain{}, map[string]bool{}
	}
	for entry, err := range k.Engine.Log.Events(ctx, bus.Key{}, k.read+1) {
		if err != nil {
			return err
		}
		c := k.chains[entry.Object]
		switch {
		case c == nil && !k.skipped:
			c = &chain{object: entry.Object}
		case c == nil && entry.Stage == store.Start:
			if c, err = k.tailBefore(ctx, entry); err != nil {
				return err
			}
		}
		if k.read = entry.Sequence; c != nil {
			c.add(entry)
			k.chains[entry.Object] = c
		}
	}
	return nil
}

func (c *chain) newest() *run { return c.runs[len(c.runs)-1] }

func (c *chain) add(entry store.Entry) {
	if len(c.runs) == 0 || c.newest().id != entry.Run {
		c.runs = append(c.runs, &run{id: entry.Run, started: entry.Stage == store.Start, anchor: entry.Anchor, opens: entry.Previous == ""})
	}
	r := c.newest()
	r.sequences = append(r.sequences, entry.Sequence)
	r.digest, r.time, r.ended, r.outcome = entry.Digest, entry.Time, entry.Ended(), entry.Outcome
	switch stage, passed := stages.Name(entry.Stage), entry.Outcome == store.Succeeded; {
	case stage == stages.Fetch:
		r.fetched = passed
	case stage == stages.PostBuild:
		r.rendered = passed
	case stage == stages.Apply && passed:
		r.applied = true
	case stage == stages.Apply:
		r.attempt = entry.Payloads[string(stages.AppliedSlot)]
	}
}

// markQuiet finds the runs that a later run's anchor steps over.
func (c *chain) markQuiet(checkpoint store.Checkpoint) {
	var anchor string
	for _, r := range slices.Backward(c.runs) {
		if r.last() <= checkpoint.Sequence {
			r.quiet = keptAs(checkpoint, r).Quiet
			continue
		}
		if r.quiet = anchor != "" && anchor != r.digest; r.started {
			anchor = r.anchor
		}
	}
}

// keptAs returns the zero value for a run that the checkpoint does not list.
func keptAs(checkpoint store.Checkpoint, r *run) store.KeptRun {
	if i := slices.IndexFunc(checkpoint.Kept, func(kept store.KeptRun) bool { return kept.Run == r.id }); i >= 0 {
		return checkpoint.Kept[i]
	}
	return store.KeptRun{}
}
