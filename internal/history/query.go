package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/store"
)

// Query selects runs or changes. A field that is not set selects all.
type Query struct {
	// Owner is the object that the runs belong to.
	Owner bus.Key
	// WithRepairs adds the repairs of an owner that is named.
	WithRepairs bool
	// Revision is a whole revision, its branch or tag, or four or more digits of its hash.
	Revision string
	// Since and Until are a period, which does not include Until.
	Since, Until time.Time
	// Limit keeps only the newest results.
	Limit int
	// Allows, if set, says whose runs the reader may see.
	Allows func(bus.Key) bool

	// The rest is for changes only.

	// Object is Kind/namespace/name or Kind/name.
	Object string
	diff.Focus
	// Applied leaves out what was only rendered.
	Applied bool
	// Visible says whose fields the reader may see.
	Visible provenance.Filter
}

// OwnerFilter returns a key that matches at least the owners that the query asks for.
// A Fleet's cluster may be named without its namespace, which no subject can express.
func (q Query) OwnerFilter() bus.Key {
	filter := q.Owner
	if filter.Cluster != store.LocalCluster && !strings.Contains(filter.Cluster, "/") {
		filter.Cluster = ""
	}
	if q.WithRepairs && filter.Name != "" {
		filter.Kind = ""
	}
	return filter
}

// MatchesOwner reports whether the query asks for the runs of owner, and is allowed to see them.
func (q Query) MatchesOwner(owner bus.Key) bool {
	asked := q.Owner
	if owner.Cluster == owner.Namespace+"/"+asked.Cluster && asked.Cluster != store.LocalCluster {
		asked.Cluster = owner.Cluster
	}
	if q.WithRepairs && asked.Name != "" && owner.Kind == asked.Kind+store.RepairSuffix {
		asked.Kind = owner.Kind
	}
	if !asked.Matches(owner) {
		return false
	}
	return q.Allows == nil || q.Allows(owner)
}

// MatchesRevision reports whether a run has the revision and the time that the query asks for.
func (q Query) MatchesRevision(revision string, moment time.Time) bool {
	hasRevision := q.Revision == "" || matchesRevision(q.Revision, revision)
	beforeEnd := q.Until.IsZero() || moment.Before(q.Until)
	return hasRevision && !moment.Before(q.Since) && beforeEnd
}

func (q Query) full(results int) bool { return q.Limit > 0 && results >= q.Limit }

// Window is the part of the log after one sequence, up to and including another.
// Windows that adjoin give each result once.
type Window struct{ After, Through uint64 }

// Advance returns the window from the end of w to the end of the log. For the zero Window, that is the whole log.
func (h *History) Advance(ctx context.Context, w Window) (Window, error) {
	_, last, err := h.bus.Age(ctx)
	return Window{After: min(w.Through, last), Through: last}, err
}

// Runs returns the selected runs that started in the window, oldest first.
func (h *History) Runs(ctx context.Context, q Query, w Window) ([]store.Run, error) {
	spans, err := h.spans(ctx, q)
	if err != nil {
		return nil, err
	}
	var stretches []stretch[store.Entry]
	for _, span := range spans {
		stretches = append(stretches, h.events(ctx, starts(span.owner), max(span.from.run, w.After+1), min(span.end.run, w.Through+1)))
	}
	return h.selectRuns(ctx, q, stretches)
}

// Ended returns the selected runs that ended in the window, in that order.
func (h *History) Ended(ctx context.Context, q Query, w Window) ([]store.Run, error) {
	return h.selectRuns(ctx, q, []stretch[store.Entry]{h.events(ctx, ends(q.OwnerFilter()), w.After+1, w.Through+1)})
}

func (h *History) selectRuns(ctx context.Context, q Query, stretches []stretch[store.Entry]) (runs []store.Run, err error) {
	for entry, err := range newestFirst(stretches, q) {
		if err != nil {
			return nil, err
		}
		if !q.MatchesOwner(entry.Object) {
			continue
		}
		run, err := h.log.Run(ctx, entry.Run)
		if errors.Is(err, store.ErrNoRun) {
			continue // retention has just dropped the run
		}
		if err != nil {
			return nil, err
		}
		if q.MatchesRevision(run.Last().Revision, run.First().Time) {
			runs = append(runs, run)
			if q.full(len(runs)) {
				break
			}
		}
	}
	slices.Reverse(runs)
	return runs, nil
}

func (h *History) events(ctx context.Context, subject string, from, end uint64) stretch[store.Entry] {
	return stretch[store.Entry]{from: from, end: end, next: func(from uint64) (placed[store.Entry], error) {
		entry, err := h.event(ctx, subject, from)
		return placed[store.Entry]{entry, entry.Sequence, entry.Time}, err
	}}
}
