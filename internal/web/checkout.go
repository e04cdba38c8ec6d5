package web

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/store"
)

// keptVersions is how many different renders of each owner a [Checkout] remembers.
const keptVersions = 20

// Checkout is the [Records] of sluice ui: the newest render of some folders, and those before it that differed.
type Checkout struct {
	signal
	// The semaphore has room for one, since a run is not safe for concurrent use.
	semaphore
	previewer *preview.Previewer
	clusters  []CheckoutCluster

	overview atomic.Pointer[view.Overview]
	// newest has the last report of each cluster, by name.
	newest map[string]*findings.Report
	// versions has each owner's renders, oldest first.
	versions map[bus.Key][]*version
	// sizeAfterFreeing is the size that the previewer's store had when its payloads were last freed.
	sizeAfterFreeing int64
}

// CheckoutCluster is one folder of a [Checkout]. If there are several, each has a name in its options.
type CheckoutCluster struct {
	Options preview.Options
	Checks  findings.Options
}

// NewCheckout returns a Checkout that is empty until [Checkout.Render].
func NewCheckout(previewer *preview.Previewer, clusters ...CheckoutCluster) *Checkout {
	c := &Checkout{semaphore: make(semaphore, 1), previewer: previewer, clusters: clusters}
	c.overview.Store(&view.Overview{Checkout: c.title()})
	return c
}

func (c *Checkout) title() string {
	if len(c.clusters) == 1 {
		return c.clusters[0].Options.Path
	}
	return fmt.Sprintf("the folders of %d clusters", len(c.clusters))
}

// Render reads the folder again. After an error, the last render stays. Calls must not overlap.
func (c *Checkout) Render(ctx context.Context) error {
	defer c.notify()
	err := c.render(ctx)
	if err != nil {
		overview := *c.overview.Load()
		overview.Error = err.Error()
		c.overview.Store(&overview)
	}
	return err
}

func (c *Checkout) render(ctx context.Context) error {
	reports := map[string]*findings.Report{}
	batch := c.previewer.NewBatch()
	for _, cluster := range c.clusters {
		runs, err := batch.Render(ctx, cluster.Options)
		if err == nil {
			reports[cluster.Options.Name], err = findings.Explain(runs, cluster.Checks)
		}
		if err != nil {
			return err
		}
	}
	events, err := c.previewer.TakeEvents(ctx)
	if err != nil {
		return err
	}
	done, err := c.Borrow(ctx)
	if err != nil {
		return err
	}
	defer done()
	overview := view.Overview{Checkout: c.title()}
	versions := map[bus.Key][]*version{}
	for _, cluster := range c.clusters {
		for _, run := range reports[cluster.Options.Name].Runs {
			next, err := newVersion(cluster.Options.Name, run, events[run.Run.ID])
			if err != nil {
				return err
			}
			key := next.keyOf(run.Run)
			versions[key] = next.after(c.versions[key])
			overview.Owners = append(overview.Owners, next.owner())
		}
	}
	overview.Owners = append(overview.Owners, c.keepUnreached(reports, versions)...)
	c.newest = reports
	c.versions = versions
	c.overview.Store(&overview)
	return c.freePayloads(ctx, events)
}

// keepUnreached adds to versions those of the owners that a failed render may only have hidden, and returns those owners.
func (c *Checkout) keepUnreached(reports map[string]*findings.Report, versions map[bus.Key][]*version) (owners []view.Owner) {
	for key, earlier := range c.versions {
		last := earlier[len(earlier)-1]
		runs := reports[last.cluster].Runs
		failed := slices.IndexFunc(runs, func(run *findings.RunReport) bool {
			isAbove := run.Run.Parent == nil || isBelow(last.Run, run.Run.Label())
			return isAbove && run.Error != ""
		})
		if versions[key] != nil || failed < 0 {
			continue
		}
		versions[key] = earlier
		owner := last.owner()
		owner.State = view.Skipped
		owner.Message = "this is its last render from before " + runs[failed].Run.Label() + " failed"
		owners = append(owners, owner)
	}
	return owners
}

func isBelow(run *provenance.Run, label string) bool {
	for above := run.Parent; above != nil; above = above.Parent {
		if above.Label() == label {
			return true
		}
	}
	return false
}

// freePayloads drops the payloads of the forgotten renders. That takes a read of all payloads, and makes the next
// render check the fetched sources again, so it waits until the store has grown by half.
func (c *Checkout) freePayloads(ctx context.Context, newest map[string]store.Run) error {
	size := c.previewer.Size()
	if size < c.sizeAfterFreeing*3/2 {
		return nil
	}
	if c.sizeAfterFreeing == 0 { // the first render has left nothing behind
		c.sizeAfterFreeing = size
		return nil
	}
	kept := slices.Concat(slices.Collect(maps.Values(newest))...) // with the fetches, which are no versions
	for _, v := range slices.Concat(slices.Collect(maps.Values(c.versions))...) {
		kept = append(kept, v.record...)
	}
	if err := c.previewer.FreePayloads(ctx, kept); err != nil {
		return err
	}
	c.sizeAfterFreeing = c.previewer.Size()
	return nil
}

// Overview implements [Records].
func (c *Checkout) Overview(context.Context) (view.Overview, error) { return *c.overview.Load(), nil }

// find returns the version id, and the one before it or nil.
func (c *Checkout) find(id string) (found, before *version, err error) {
	for _, versions := range c.versions {
		before = nil
		for _, v := range versions {
			if v.id == id {
				return v, before, nil
			}
			before = v
		}
	}
	return nil, nil, fmt.Errorf("run %q: %w", id, store.ErrNoRun)
}

// Run implements [Records].
func (c *Checkout) Run(_ context.Context, id string) (store.Run, error) {
	v, _, err := c.find(id)
	if err != nil {
		return nil, err
	}
	return v.events, nil
}

// Commits implements [Records]. A checkout has none.
func (c *Checkout) Commits(context.Context, store.Run) ([]commits.Commit, error) { return nil, nil }

// Before implements [Records].
func (c *Checkout) Before(_ context.Context, id string) (string, error) {
	_, before, err := c.find(id)
	switch {
	case err != nil:
		return "", err
	case before == nil:
		return "", view.NotFoundf("no kept render came before %s", id)
	}
	return before.id, nil
}

// Report implements [Records]. Only the newest render has runs below it, and no reader has a token.
func (c *Checkout) Report(_ context.Context, id string, below bool, _ func(bus.Key) bool) (*findings.Report, error) {
	v, _, err := c.find(id)
	switch {
	case err != nil:
		return nil, err
	case !below:
		return &findings.Report{Runs: []*findings.RunReport{v.RunReport}}, nil
	}
	branch := provenance.Subtree(c.newest[v.cluster].Records(), v.Run.Label())
	hasOtherRuns := len(branch) > 1 && branch[0] != v.Run
	if len(branch) == 0 || hasOtherRuns {
		return nil, view.NotFoundf("the runs below %s were not kept", id)
	}
	others := slices.DeleteFunc(slices.Clone(c.newest[v.cluster].Runs), func(run *findings.RunReport) bool { return !slices.Contains(branch[1:], run.Run) })
	return &findings.Report{Runs: slices.Insert(others, 0, v.RunReport)}, nil
}

// Runs implements [Records].
func (c *Checkout) Runs(_ context.Context, query history.Query) (runs []store.Run, _ error) {
	for _, v := range slices.Concat(slices.Collect(maps.Values(c.versions))...) {
		if first := v.events.First(); query.MatchesOwner(first.Object) && query.MatchesRevision(first.Revision, first.Time) {
			runs = append(runs, v.events)
		}
	}
	slices.SortFunc(runs, func(a, b store.Run) int { return a.First().Time.Compare(b.First().Time) })
	if i := slices.IndexFunc(runs, func(run store.Run) bool { return run.First().Run == query.Before }); i >= 0 {
		runs = runs[:i]
	}
	runs = slices.DeleteFunc(runs, func(run store.Run) bool { return query.Failed && run.Last().Outcome != store.Failed })
	return runs[max(len(runs)-query.Limit, 0):], nil
}

// InGap implements [Records]. A checkout's runs are in memory, and none is ever lost.
func (*Checkout) InGap(context.Context, history.Query) ([]bus.Key, error) { return nil, nil }

// Changes implements [Records].
func (c *Checkout) Changes(_ context.Context, query history.Query) (changes []history.Change, _ error) {
	for key, versions := range c.versions {
		var before *version
		for _, v := range versions {
			if v.Error == "" && !v.Skipped && query.MatchesOwner(key) && !query.Applied {
				changes = append(changes, v.changesSince(before, query)...)
				before = v
			}
		}
	}
	changes = slices.DeleteFunc(changes, func(change history.Change) bool { return query.Run != "" && change.Run != query.Run })
	slices.SortStableFunc(changes, func(a, b history.Change) int { return a.Time.Compare(b.Time) })
	return changes[max(len(changes)-query.Limit, 0):], nil
}
