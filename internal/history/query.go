package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/store"
)

// Query selects runs or changes. A field that is not set selects all.
type Query struct {
	// Owner is the object that the runs belong to.
	Owner bus.Key
	// Appliers selects a Kustomization or a HelmRelease, if Owner has no kind.
	Appliers bool
	// Target is the cluster that the runs write to, as NAME or NAMESPACE/NAME: local, a Fleet's cluster, or what a spec.kubeConfig refers to.
	Target string
	// WithRepairs adds the repairs of an owner that is named.
	WithRepairs bool
	// Revision is a whole revision, its branch or tag, or four or more digits of its hash.
	Revision string
	// Since and Until are a period, which does not include Until.
	Since, Until time.Time
	// Before, if set, is a run's id. It selects the runs that started earlier.
	Before string
	// Failed selects the runs that have failed.
	Failed bool
	// Limit keeps only the newest results.
	Limit int
	// Allows, if set, says whose runs the reader may see.
	Allows func(bus.Key) bool

	// The rest is for changes only.

	// Run is the id of the one run whose changes are wanted.
	Run string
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
	if namespace, _, found := strings.Cut(q.Target, "/"); found {
		filter.Namespace = cmp.Or(filter.Namespace, namespace)
	} else if q.Target == store.LocalCluster {
		filter.Cluster = cmp.Or(filter.Cluster, store.LocalCluster)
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
	mayHaveTarget := owner.Cluster == store.LocalCluster || q.matchesTarget(owner, "")
	hasKind := !q.Appliers || isApplier(owner)
	if !asked.Matches(owner) || !mayHaveTarget || !hasKind {
		return false
	}
	return q.Allows == nil || q.Allows(owner)
}

func isApplier(owner bus.Key) bool {
	kind := store.OwnerKind(owner)
	return kind == kustomizev1.KustomizationKind || kind == helmv2.HelmReleaseKind
}

// matchesTarget reports whether the query asks for the cluster of a run, which has this [store.Event.Target].
func (q Query) matchesTarget(owner bus.Key, target string) bool {
	cluster := cmp.Or(target, owner.Cluster)
	byName := q.Target != store.LocalCluster && cluster == owner.Namespace+"/"+q.Target
	return q.Target == "" || q.Target == cluster || byName
}

// MatchesRevision reports whether a run has the revision and the time that the query asks for.
func (q Query) MatchesRevision(revision string, moment time.Time) bool {
	hasRevision := q.Revision == "" || matchesRevision(q.Revision, revision)
	return hasRevision && q.matchesTime(moment)
}

func (q Query) matchesTime(moment time.Time) bool {
	beforeEnd := q.Until.IsZero() || moment.Before(q.Until)
	return !moment.Before(q.Since) && beforeEnd
}

func (q Query) full(results int) bool { return q.Limit > 0 && results >= q.Limit }

// Window is the part of the log after one sequence, up to and including another.
// Windows that adjoin give each result once.
type Window struct{ After, Through uint64 }

// Advance returns the window from the end of w to the end of the log. For the zero Window, that is the whole log.
func (h *History) Advance(ctx context.Context, w Window) (Window, error) {
	_, last, err := h.stream.Age(ctx)
	return Window{After: min(w.Through, last), Through: last}, err
}

// Runs returns the selected runs that started in the window, oldest first.
func (h *History) Runs(ctx context.Context, q Query, w Window) ([]store.Run, error) {
	spans, err := h.spans(ctx, q)
	if err != nil {
		return nil, err
	}
	if q.Before != "" {
		w.Through = min(w.Through, max(store.SequenceOf(q.Before), 1)-1)
	}
	var stretches []stretch[store.Entry]
	for _, span := range spans {
		stretches = append(stretches, h.events(ctx, starts(span.owner), max(span.from.run, w.After+1), min(span.end.run, w.Through+1)))
	}
	return h.selectRuns(ctx, q, stretches, true)
}

// Ended returns the selected runs that ended in the window, in that order.
func (h *History) Ended(ctx context.Context, q Query, w Window) ([]store.Run, error) {
	return h.selectRuns(ctx, q, []stretch[store.Entry]{h.events(ctx, ends(q.OwnerFilter()), w.After+1, w.Through+1)}, false)
}

// selectRuns takes stretches from the index, or else all of the log.
func (h *History) selectRuns(ctx context.Context, q Query, stretches []stretch[store.Entry], indexed bool) (runs []store.Run, err error) {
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
		selected, err := h.selects(ctx, q, run, indexed)
		if err != nil {
			return nil, err
		}
		if selected {
			runs = append(runs, run)
			if q.full(len(runs)) {
				break
			}
		}
	}
	slices.Reverse(runs)
	return runs, nil
}

func (h *History) selects(ctx context.Context, q Query, run store.Run, indexed bool) (bool, error) {
	first := run.First()
	last := run.Last()
	hasOutcome := !q.Failed || last.Outcome == store.Failed
	if !hasOutcome || !q.matchesTarget(first.Object, first.Target) || !q.matchesTime(first.Time) {
		return false, nil
	}
	if matches := q.MatchesRevision(last.Revision, first.Time); matches || !indexed {
		return matches, nil
	}
	return h.arrivedWith(ctx, q.Revision, last)
}

func (h *History) events(ctx context.Context, subject string, from, end uint64) stretch[store.Entry] {
	return stretch[store.Entry]{from: from, end: end, next: func(from uint64) (placed[store.Entry], error) {
		entry, err := h.event(ctx, subject, from)
		return placed[store.Entry]{entry, entry.Sequence, entry.Time}, err
	}}
}
