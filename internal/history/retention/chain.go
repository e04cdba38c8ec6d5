package retention

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// chain is an object's runs, oldest first, without the omitted ones.
type chain struct {
	object  bus.Key
	runs    []*run
	omitted omitted
	// omitAt is the length of runs at which some are omitted again.
	omitAt int
	// tail is set if the chain lacks the runs that [Keeper.SkipPast] skipped.
	tail bool
	// isStuck is set if the last trim failed. No more runs are read for the chain until it has dropped those that it has.
	isStuck bool
}

// run is as much of a run as retention needs.
type run struct {
	id        string
	sequences []uint64
	// rollsBackTo is the id of the run that a rollback applies again, or "".
	rollsBackTo string
	// failedApply is nil unless an unsuccessful apply has recorded what it did.
	failedApply *failedApply
	// digest, unixNanos, ended and superseded are those of the last event.
	digest            digest
	unixNanos         int64
	ended, superseded bool
	// started is false if an interrupted trim has dropped the run's first event. startsChain is set if no event came before that event.
	started, startsChain bool
	// passed has a bit for each of the [Milestones] that succeeded.
	passed uint8
	quiet  bool
}

// failedApply has the digest of what an apply recorded, until loadWrites turns that into wrote.
type failedApply struct {
	digest string
	wrote  []string
}

// digest is the hash in the digest of an event.
type digest [sha256.Size]byte

const digestPrefix = "sha256:"

// parseDigest returns a digest that no event has if text is malformed.
func parseDigest(text string) (parsed digest) {
	hash, _ := hex.DecodeString(strings.TrimPrefix(text, digestPrefix))
	copy(parsed[:], hash)
	return parsed
}

func (d digest) String() string { return digestPrefix + hex.EncodeToString(d[:]) }

func (r *run) first() uint64 { return r.sequences[0] }

func (r *run) last() uint64 { return r.sequences[len(r.sequences)-1] }

func (r *run) time() time.Time { return time.Unix(0, r.unixNanos).UTC() }

func (r *run) hasPassed(milestone stages.Name) bool { return r.passed&bitOf(milestone) != 0 }

// bitOf returns 0 for a stage that is no milestone.
func bitOf(stage stages.Name) uint8 {
	if i := slices.Index(Milestones(), stage); i >= 0 {
		return 1 << i
	}
	return 0
}

// catchUp reads the events that were appended since the last call.
func (k *Keeper) catchUp(ctx context.Context) error {
	if k.chains == nil {
		k.chains = map[bus.Key]*chain{}
		k.dryRun = dryRun{checkpoints: map[bus.Key]store.Checkpoint{}, dropped: map[string]bool{}}
	}
	if k.unwritten == nil {
		k.unwritten = map[bus.Key]store.Checkpoint{}
	}
	// Stop at the log's current end, so that busy writers cannot keep a trim from starting.
	_, last, err := k.Engine.Bus.Age(ctx)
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
			if len(c.runs) >= max(c.omitAt, omitEvery) {
				_ = k.omitRuns(ctx, c) // the chain's trim meets the same error, and reports it
			}
		}
		if k.lastRead >= last {
			break
		}
	}
	return nil
}

func (c *chain) newest() *run { return c.runs[len(c.runs)-1] }

func (c *chain) add(entry store.Entry) {
	if len(c.runs) == 0 || c.newest().id != entry.Run {
		if entry.Stage == store.Start {
			c.settle(entry.Anchor)
		}
		c.runs = append(c.runs, newRun(entry))
	}
	c.newest().add(entry)
}

// settle marks the last run as quiet if the next run's anchor skips it. The same goes for the leftovers of dropped runs after it.
func (c *chain) settle(anchor string) {
	for _, r := range slices.Backward(c.runs) {
		r.quiet = anchor != "" && parseDigest(anchor) != r.digest
		if r.started {
			return
		}
	}
}

func newRun(first store.Entry) *run {
	r := &run{id: first.Run, started: first.Stage == store.Start, startsChain: first.Previous == ""}
	if first.Payloads[string(stages.RollbackSlot)] != "" {
		r.rollsBackTo = first.Reuses
	}
	return r
}

func (r *run) add(entry store.Entry) {
	r.sequences = append(r.sequences, entry.Sequence)
	r.digest = parseDigest(entry.Digest)
	r.unixNanos = entry.Time.UnixNano()
	r.ended = entry.Ended()
	r.superseded = entry.Outcome == store.Superseded
	stage := stages.Name(entry.Stage)
	if entry.Outcome == store.Succeeded {
		r.passed |= bitOf(stage)
	} else if applied := entry.Payloads[string(stages.AppliedSlot)]; stage == stages.Apply && applied != "" {
		r.failedApply = &failedApply{digest: applied}
	}
}

// markQuiet takes from the checkpoint which of the runs before it are quiet, since the runs with their anchors may be gone.
func (c *chain) markQuiet(checkpoint store.Checkpoint) {
	for _, r := range c.runs {
		if r.last() <= checkpoint.Sequence {
			r.quiet = keptAs(checkpoint, r.id).Quiet
		}
	}
}

// wholeRuns leaves out the runs that are being dropped.
func wholeRuns(runs []*run, checkpoint store.Checkpoint) []*run {
	return slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !r.started || isCutOff(checkpoint, r.id, r.last()) })
}

// isCutOff reports whether a checkpoint drops the event of a run.
func isCutOff(checkpoint store.Checkpoint, run string, sequence uint64) bool {
	return sequence <= checkpoint.Sequence && keptAs(checkpoint, run).Run == ""
}

// keptAs returns the checkpoint's entry for a run, or the zero value if it has none.
func keptAs(checkpoint store.Checkpoint, run string) store.KeptRun {
	if i := slices.IndexFunc(checkpoint.Kept, func(kept store.KeptRun) bool { return kept.Run == run }); i >= 0 {
		return checkpoint.Kept[i]
	}
	return store.KeptRun{}
}
