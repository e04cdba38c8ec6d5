package web

import (
	"context"
	"errors"
	"slices"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// concurrentReads keeps readers of the page from crowding the reconciler out.
const concurrentReads = 4

// Cluster is the [Records] of sluice serve: the objects' status, and the log.
type Cluster struct {
	signal
	semaphore
	objects client.Reader
	engine  *engine.Engine
	scope   controller.Scope
}

// NewCluster reads from the controllers' cache, and so costs the API server nothing.
func NewCluster(ctx context.Context, objects cache.Cache, runs *engine.Engine, scope controller.Scope) (*Cluster, error) {
	c := &Cluster{semaphore: make(semaphore, concurrentReads), objects: objects, engine: runs, scope: scope}
	kinds := []client.Object{&api.Kustomization{}, &fleet.Fleet{}}
	if scope.Helm {
		kinds = append(kinds, &api.HelmRelease{})
	}
	for _, kind := range kinds {
		informer, err := objects.GetInformer(ctx, kind)
		if err == nil {
			changed := func(any) { c.notify() }
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, _ any) { c.notify() }})
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Overview implements [Records].
func (c *Cluster) Overview(ctx context.Context) (overview view.Overview, err error) {
	options := &client.ListOptions{LabelSelector: c.scope.Selector, UnsafeDisableDeepCopy: new(true)}
	var kustomizations api.KustomizationList
	var releases api.HelmReleaseList
	var fleets fleet.FleetList
	if c.scope.Helm {
		err = c.objects.List(ctx, &releases, options)
	}
	err = errors.Join(err, c.objects.List(ctx, &kustomizations, options), c.objects.List(ctx, &fleets, options))
	overview.Owners = slices.Concat(owners(kustomizations.Items, kustomizationOwner), owners(releases.Items, releaseOwner), owners(fleets.Items, fleetOwner))
	return overview, err
}

func owners[Object any](objects []Object, ownerOf func(*Object) view.Owner) []view.Owner {
	all := make([]view.Owner, len(objects))
	for i := range objects {
		all[i] = ownerOf(&objects[i])
	}
	return all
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

// Run implements [Records].
func (c *Cluster) Run(ctx context.Context, id string) (store.Run, error) {
	return c.engine.Log.Run(ctx, id)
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
