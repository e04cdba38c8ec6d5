// Package replay runs the render stages of a recorded run again, from its
// recorded inputs alone, and compares what they write with the record. It
// writes nothing, and has no way to a source or a cluster.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Record is the payloads of recorded runs: those of a store, or of a bundle.
type Record interface {
	Get(ctx context.Context, digest string) ([]byte, error)
}

// Verdict is how a replay ended.
type Verdict string

// The verdicts.
const (
	// Same means that every stage wrote the recorded bytes, and failed as recorded if it did.
	Same    Verdict = "same"
	Differs Verdict = "differs"
	// Nothing means that the run rendered nothing.
	Nothing Verdict = "nothing"
	// Unreadable means that an event or payload which the replay needs is missing, damaged or sealed.
	Unreadable Verdict = "unreadable"
)

// Result is the replay of one run. Its JSON is a contract with scripts.
type Result struct {
	Run      string  `json:"run"`
	Object   bus.Key `json:"object"`
	Revision string  `json:"revision,omitempty"`
	// Reuses is the run whose render this one took over.
	Reuses string `json:"reuses,omitempty"`
	Outcome
	// Recorded are the other stages of the run, whose output is taken as it is.
	Recorded []string `json:"recorded,omitempty"`
	// Then are the versions that wrote the last stage that was compared.
	Then Versions `json:"then"`
	Now  Versions `json:"now"`
}

// Outcome is the part of a [Result] that runs with an equal record share.
type Outcome struct {
	Verdict Verdict `json:"verdict"`
	// Why explains the verdicts Nothing and Unreadable.
	Why string `json:"why,omitempty"`
	// Stages are those that were rendered again, up to the first that differs.
	Stages     []Stage     `json:"stages,omitempty"`
	Difference *Difference `json:"difference,omitempty"`
	// Volatile names the functions of a chart that use randomness or the clock, and
	// Lookups counts what it asked the cluster. Their results are taken from the record.
	Volatile []string `json:"volatile,omitempty"`
	Lookups  int      `json:"lookups,omitempty"`
}

// Stage is one stage that was rendered again.
type Stage struct {
	Name string `json:"name"`
	// Payloads are the recorded digests of what it wrote, by name.
	Payloads map[string]string `json:"payloads"`
	// Error is the recorded failure.
	Error string `json:"error,omitempty"`
}

// Versions are those that decide a render.
type Versions struct {
	Sluice    string `json:"sluice"`
	Kustomize string `json:"kustomize"`
}

func versionsOf(writer store.Writer) Versions {
	return Versions{Sluice: writer.Sluice, Kustomize: writer.Kustomize}
}

// Replayer replays the runs of one record. It is not safe for concurrent use.
type Replayer struct {
	record Record
	pure   []engine.Worker
	now    Versions
	// known and reads spare a script its second render.
	known map[scriptID]Outcome
	reads map[scriptID][]string
}

// New returns a replayer that runs pure, the render stages in their order.
func New(record Record, pure []engine.Worker) *Replayer {
	return &Replayer{record: record, pure: pure, now: versionsOf(engine.ThisWriter()), known: map[scriptID]Outcome{}, reads: map[scriptID][]string{}}
}

// Renders returns how many renders have been compared. Runs with an equal record share one.
func (r *Replayer) Renders() int { return len(r.known) }

// Replay renders run again. Its only error is that of ctx.
func (r *Replayer) Replay(ctx context.Context, run store.Run) (Result, error) {
	first, script := run.First(), r.scriptOf(run)
	result := Result{
		Run: first.Run, Object: first.Object, Revision: run.Last().Revision, Reuses: first.Reuses,
		Recorded: script.others, Then: versionsOf(first.Writer), Now: r.now,
	}
	if gap := gapIn(run); gap != "" {
		result.Verdict, result.Why = Unreadable, gap
		return result, nil
	}
	if len(script.steps) == 0 {
		result.Verdict, result.Why = Nothing, whyNothing(run)
		return result, nil
	}
	id := script.id()
	outcome, known := r.known[id]
	if !known {
		outcome = r.perform(ctx, script)
	}
	if err := ctx.Err(); err != nil {
		return result, err
	}
	result.Outcome = outcome
	if !known && outcome.Verdict != Unreadable {
		r.known[id] = outcome
	}
	if n := len(outcome.Stages); n > 0 {
		result.Then = versionsOf(script.steps[n-1].writer)
	}
	return result, nil
}

// Reads returns the digests of the recorded payloads that rendering run reads.
func (r *Replayer) Reads(ctx context.Context, run store.Run) ([]string, error) {
	script := r.scriptOf(run)
	id := script.id()
	if _, known := r.reads[id]; !known {
		content := newScratch(r.record)
		script.render(ctx, content)
		if err := cmp.Or(ctx.Err(), content.fault); err != nil {
			return nil, err
		}
		r.reads[id] = slices.Sorted(maps.Keys(content.read))
	}
	return r.reads[id], nil
}

// gapIn says where a run's events do not follow one another, if anywhere.
func gapIn(run store.Run) string {
	for i, entry := range run[1:] {
		if entry.Previous != run[i].Digest {
			return fmt.Sprintf("its event %d does not follow event %d; sluice verify says more", entry.Sequence, run[i].Sequence)
		}
	}
	return ""
}

func (r *Replayer) perform(ctx context.Context, script script) Outcome {
	content := newScratch(r.record)
	renders := script.render(ctx, content)
	answers, _ := stages.AnswersSlot.Get(ctx, stages.NewPayloads(content, renders[0].state)) // if it is lost, build says so
	outcome := Outcome{Verdict: Same, Volatile: answers.VolatileFunctions(), Lookups: len(answers.Lookups)}
	for i, render := range renders {
		want := script.expected(i, renders)
		outcome.Stages = append(outcome.Stages, Stage{Name: string(render.Name), Payloads: want, Error: render.failure.message})
		err := render.fault
		if err == nil {
			outcome.Difference, err = render.compare(ctx, content, want)
		}
		switch {
		case err != nil:
			return Outcome{Verdict: Unreadable, Why: fmt.Sprintf("%s: %v", render.Name, err)}
		case outcome.Difference != nil:
			outcome.Verdict = Differs
			return outcome
		}
	}
	return outcome
}

func whyNothing(run store.Run) string {
	first, last := run.First(), run.Last()
	switch {
	case first.Payloads[string(stages.SpecSlot)] == "" && len(first.Route) > 0 && first.Route[0] == string(stages.Fetch):
		return "it is the run of a source, which only fetches"
	case first.Payloads[string(stages.SpecSlot)] == "":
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

// changes returns the slots whose digests differ, with "" for one that was emptied.
func changes(before, after map[string]string) map[string]string {
	changed := maps.Clone(after)
	if changed == nil {
		changed = map[string]string{}
	}
	for slot, digest := range before {
		if after[slot] == digest {
			delete(changed, slot)
		} else {
			changed[slot] = after[slot]
		}
	}
	return changed
}
