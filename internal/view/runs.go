// Package view makes the documents that commands print as JSON, and that the web API serves.
// Their fields are a contract with scripts. Secrets in them are masked.
// Start at [Scope] for questions about a render, and at [Listing] for the log.
package view

import (
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/store"
)

// Listing is what a query of the log found. One of its lists is nil.
type Listing struct {
	Runs    []Summary        `json:"runs,omitzero"`
	Changes []history.Change `json:"changes,omitzero"`
	// InGap has owners whose runs the log has lost at the start or the end of the period.
	InGap []bus.Key `json:"inGap,omitempty"`
}

// ListRuns returns the listing of runs.
func ListRuns(runs []store.Run) Listing {
	summaries := make([]Summary, len(runs))
	for i, run := range runs {
		summaries[i] = Summarize(run)
	}
	return Listing{Runs: summaries}
}

// ListChanges returns the listing of changes.
func ListChanges(changes []history.Change) Listing {
	return Listing{Changes: append([]history.Change{}, changes...)}
}

// Summary is one run in brief. It has an Outcome or WaitsFor.
type Summary struct {
	ID       string  `json:"id"`
	Object   bus.Key `json:"object"`
	Revision string  `json:"revision,omitempty"`
	Trigger  string  `json:"trigger,omitempty"`
	// Target is as in the run's first event.
	Target string `json:"target,omitempty"`
	// Requests are what people have asked of the run.
	Requests []store.Request `json:"requests,omitempty"`
	// Applied says that the run's objects have all reached the cluster.
	Applied bool `json:"applied,omitempty"`
	// Gap is set if the log has lost runs before this one.
	Gap      *store.Gap    `json:"gap,omitempty"`
	Outcome  store.Outcome `json:"outcome,omitempty"`
	WaitsFor string        `json:"waitsFor,omitempty"`
	// Stage and Message are those of the newest event.
	Stage   string        `json:"stage"`
	Message string        `json:"message,omitempty"`
	Started time.Time     `json:"started"`
	Took    time.Duration `json:"took,omitempty"`
}

// Summarize returns the summary of a run as far as it has got.
func Summarize(run store.Run) Summary {
	first := run.First()
	last := run.Last()
	summary := Summary{
		ID: first.Run, Object: first.Object, Trigger: first.Reason, Started: first.Time,
		Revision: last.Revision, Stage: last.Stage, Message: last.Message,
		Target: first.Target, Requests: run.Requests(), Applied: last.Passed(string(stages.Apply)), Gap: first.Gap,
	}
	if last.Ended() {
		summary.Outcome = last.Outcome
		summary.Took = last.Time.Sub(first.Time)
	} else {
		summary.WaitsFor = last.Next
	}
	return summary
}

// Run is one run with its events.
type Run struct {
	Summary
	Events store.Run `json:"events"`
	// Commits are those that the run has brought, newest first.
	Commits []commits.Commit `json:"commits,omitempty"`
}

// ShowRun returns the document of one run.
func ShowRun(run store.Run, brought []commits.Commit) Run { return Run{Summarize(run), run, brought} }

// Comparison is how the objects of the run To differ from those of From.
type Comparison struct {
	From string `json:"from"`
	To   string `json:"to"`
	diff.Comparison
}
