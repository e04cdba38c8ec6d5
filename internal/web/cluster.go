package web

import (
	"context"
	"slices"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/exclusive"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// concurrentReads keeps readers of the page from crowding the reconciler out.
const concurrentReads = 4

// staleCheck is how often the page's server looks whether statuses have become stale.
const staleCheck = time.Second

// Cluster is the [Records] of sluice serve: the objects' status, and the log.
type Cluster struct {
	signal
	semaphore
	objects overview.Reader
	kinds   []schema.GroupVersionKind
	engine  *engine.Engine
	claim   *exclusive.Claim
}

// NewCluster reads from the controllers' cache and from what their claim has seen, and so costs the API server nothing.
func NewCluster(ctx context.Context, mgr manager.Manager, runs *engine.Engine, claim *exclusive.Claim) (*Cluster, error) {
	c := &Cluster{semaphore: make(semaphore, concurrentReads), objects: overview.Reader{Reader: mgr.GetCache(), Scheme: mgr.GetScheme()}, engine: runs, claim: claim}
	for _, kind := range overview.Kinds(claim.Scope.Helm) {
		informer, err := mgr.GetCache().GetInformerForKind(ctx, kind)
		if apimeta.IsNoMatchError(err) {
			continue
		}
		if err == nil {
			changed := func(any) { c.notify() }
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, _ any) { c.notify() }})
		}
		if err != nil {
			return nil, err
		}
		c.kinds = append(c.kinds, kind)
	}
	wasStale := false
	go wait.UntilWithContext(ctx, func(context.Context) {
		if isStale := c.stale() != nil; isStale != wasStale {
			wasStale = isStale
			c.notify()
		}
	}, staleCheck)
	return c, nil
}

func (c *Cluster) stale() *view.Stale {
	seen := c.claim.LastSighting()
	return overview.StaleAt(time.Now(), seen.Time, seen.Leases)
}

// Overview implements [Records].
func (c *Cluster) Overview(ctx context.Context) (view.Overview, error) {
	all := view.Overview{Stale: c.stale()}
	for _, kind := range c.kinds {
		var options []client.ListOption
		_, isSource := sourcespec.KindNamed(kind.Kind)
		if !isSource && kind.Kind != changepolicy.Kind && c.claim.Scope.Selector != nil { // a source or a policy of any shard can block an owner
			options = append(options, client.MatchingLabelsSelector{Selector: c.claim.Scope.Selector})
		}
		if err := c.objects.Read(ctx, &all, kind, options...); err != nil {
			return all, err
		}
	}
	return all, nil
}

// history returns a History for a single request.
func (c *Cluster) history() *history.History { return history.New(c.engine.Bus, c.engine.Content) }

// Runs implements [Records].
func (c *Cluster) Runs(ctx context.Context, query history.Query) ([]store.Run, error) {
	past := c.history()
	all, err := past.Advance(ctx, history.Window{})
	if err != nil {
		return nil, err
	}
	return past.Runs(ctx, query, all)
}

// Changes implements [Records].
func (c *Cluster) Changes(ctx context.Context, query history.Query) ([]history.Change, error) {
	past := c.history()
	all, err := past.Advance(ctx, history.Window{})
	if err != nil {
		return nil, err
	}
	return past.Changes(ctx, query, all)
}

// InGap implements [Records].
func (c *Cluster) InGap(ctx context.Context, query history.Query) ([]bus.Key, error) {
	return c.history().InGap(ctx, query)
}

// Run implements [Records].
func (c *Cluster) Run(ctx context.Context, id string) (store.Run, error) {
	return c.engine.Log.Run(ctx, id)
}

// Commits implements [Records].
func (c *Cluster) Commits(ctx context.Context, run store.Run) ([]commits.Commit, error) {
	return c.history().Commits(ctx, run)
}

// Before implements [Records].
func (c *Cluster) Before(ctx context.Context, id string) (string, error) {
	return c.history().AppliedBefore(ctx, id)
}

// Report implements [Records].
func (c *Cluster) Report(ctx context.Context, id string, below bool, allows func(bus.Key) bool) (*findings.Report, error) {
	runs, err := c.renders(ctx, id, below)
	if err != nil {
		return nil, err
	}
	report, err := findings.Explain(hideForbidden(runs, allows), findings.Options{Partial: true, InServer: true})
	if err == nil && !below {
		report.Runs = report.Runs[:1]
	}
	return report, err
}

// renders returns the run id. It adds the runs below if asked to, or if a patch's verdict depends on them.
func (c *Cluster) renders(ctx context.Context, id string, below bool) ([]*provenance.Run, error) {
	past := c.history()
	if !below {
		top, err := past.Render(ctx, id)
		if err != nil || !slices.ContainsFunc(top.Steps(), mayMatchBelow) {
			return []*provenance.Run{top}, err
		}
	}
	return past.Family(ctx, id)
}

// hideForbidden reduces each forbidden run to its name, which its parent's render shows anyway.
func hideForbidden(family []*provenance.Run, allows func(bus.Key) bool) []*provenance.Run {
	runs := []*provenance.Run{family[0]}
	hidden := map[*provenance.Run]bool{}
	for _, run := range family[1:] {
		hidden[run] = !allows(keyOf(run))
		if hidden[run] {
			*run = provenance.Run{Name: run.Name, Kind: run.Kind, Parent: run.Parent, Skipped: true}
		}
		if !hidden[run] || !hidden[run.Parent] {
			runs = append(runs, run)
		}
	}
	return runs
}

// mayMatchBelow reports whether a step is a patch that matched nothing here, but reaches other runs.
func mayMatchBelow(step stages.Step) bool {
	if step.Patch == nil || len(step.Patch.Matched) > 0 {
		return false
	}
	return step.Patch.Recursive || step.Patch.Charts
}
