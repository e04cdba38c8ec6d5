// Package replay runs the render stages of a recorded run again, from its recorded inputs alone, and
// compares the result with the record. It writes nothing, and reaches no source or cluster.
//
// Start at [Replayer.Replay]. It turns a run into a script (script.go), runs the script (render.go),
// and decides the verdict (compare.go). [Replayer.Try] renders the same inputs with a changed spec.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Record holds the payloads of recorded runs. It is a store or a bundle.
type Record interface {
	Get(ctx context.Context, digest string) ([]byte, error)
}

// Replayer replays the runs of one record. It is not safe for concurrent use.
type Replayer struct {
	record Record
	pure   []engine.Worker
	now    Versions
	// outcomes and reads are caches, so that equal scripts are rendered once.
	outcomes map[scriptID]Outcome
	reads    map[scriptID][]string
}

// New returns a replayer that runs pure, the render stages in their order.
func New(record Record, pure []engine.Worker) *Replayer {
	return &Replayer{record: record, pure: pure, now: versionsOf(engine.ThisWriter()), outcomes: map[scriptID]Outcome{}, reads: map[scriptID][]string{}}
}

// Renders returns how many renders have been compared. Runs with an equal record share one render.
func (r *Replayer) Renders() int { return len(r.outcomes) }

// Replay renders run again. It returns an error only if ctx ends.
func (r *Replayer) Replay(ctx context.Context, run store.Run) (Result, error) {
	first := run.First()
	script := r.scriptOf(run)
	result := Result{
		Run: first.Run, Object: first.Object, Revision: run.Last().Revision, Reuses: first.Reuses,
		Recorded: script.notReplayed, Then: versionsOf(first.Writer), Now: r.now,
	}
	if gap := gapIn(run); gap != "" {
		result.Outcome = Outcome{Verdict: Unreadable, Why: gap}
		return result, nil
	}
	if len(script.steps) == 0 {
		result.Outcome = Outcome{Verdict: Nothing, Why: whyNothing(run)}
		return result, nil
	}
	id := script.id()
	outcome, cached := r.outcomes[id]
	if !cached {
		outcome = script.replay(ctx, newScratch(r.record))
	}
	if err := ctx.Err(); err != nil {
		return result, err
	}
	result.Outcome = outcome
	if outcome.Verdict != Unreadable {
		r.outcomes[id] = outcome
	}
	if n := len(outcome.Stages); n > 0 {
		result.Then = versionsOf(script.steps[n-1].writer)
	}
	return result, nil
}

// Reads returns the digests of the recorded payloads that a replay of run reads as input.
func (r *Replayer) Reads(ctx context.Context, run store.Run) ([]string, error) {
	script := r.scriptOf(run)
	id := script.id()
	if _, cached := r.reads[id]; !cached {
		content := newScratch(r.record)
		script.render(ctx, content)
		if err := cmp.Or(ctx.Err(), content.readErr); err != nil {
			return nil, err
		}
		r.reads[id] = slices.Sorted(maps.Keys(content.read))
	}
	return r.reads[id], nil
}

// gapIn describes the first broken link between a run's events, or returns "".
func gapIn(run store.Run) string {
	for i, entry := range run[1:] {
		if entry.Previous != run[i].Digest {
			return fmt.Sprintf("its event %d does not follow event %d; sluice verify says more", entry.Sequence, run[i].Sequence)
		}
	}
	return ""
}

func whyNothing(run store.Run) string {
	first := run.First()
	last := run.Last()
	hasSpec := first.Payloads[string(stages.SpecSlot)] != ""
	switch {
	case !hasSpec && len(first.Route) > 0 && first.Route[0] == string(stages.Fetch):
		return "it is the run of a source, which only fetches"
	case !hasSpec:
		return "it deletes what the object managed, and renders nothing"
	case !last.Ended():
		return "it has not rendered yet"
	case last.Outcome == store.Superseded:
		return "it was superseded before it rendered"
	case last.Outcome == store.Failed:
		return fmt.Sprintf("it failed in %s before anything was rendered: %s", last.Stage, last.Message)
	}
	return "its route has no render stage"
}
