package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// The cache's indexes, by the namespace/name that an object refers to.
const byInclude = "include"

// The indexes of appliers, each of which is followed by the kind that is referred to.
const (
	byDependency = "dependency."
	byReadyExpr  = "readyExpr."
	bySource     = "source."
)

const (
	// concurrentReconciles can be small, since no reconcile waits for a run.
	concurrentReconciles = 8
	// An error of a reconcile itself, such as a log out of reach, backs off between these.
	firstErrorDelay = 100 * time.Millisecond
	lastErrorDelay  = 30 * time.Second
)

// servedSourceKinds leaves out those that an older Flux has no CRD for.
func servedSourceKinds(mgr manager.Manager) []string {
	return slices.DeleteFunc(sourceKinds(), func(kind string) bool {
		_, err := mgr.GetRESTMapper().RESTMapping(sourcev1.GroupVersion.WithKind(kind).GroupKind(), sourcev1.GroupVersion.Version)
		return apimeta.IsNoMatchError(err)
	})
}

// servedApplierKinds has HelmRelease if the cluster has, whoever keeps those: a Kustomization may wait for one.
func servedApplierKinds(mgr manager.Manager) []string {
	_, err := mgr.GetRESTMapper().RESTMapping(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind).GroupKind(), helmv2.GroupVersion.Version)
	return Scope{Helm: !apimeta.IsNoMatchError(err)}.applierKinds()
}

func (a access) registerSources(ctx context.Context, mgr manager.Manager, storageURL string) (err error) {
	for _, kind := range servedSourceKinds(mgr) {
		if kind != sourcev1.HelmRepositoryKind { // only the keeper of a HelmChart reads an index
			err = errors.Join(err, (&mirrors{a, kind}).register(mgr))
		}
		if !a.scope.FluxSources && kind != sourcev1.ExternalArtifactKind {
			err = errors.Join(err, (&sources{a, kind, storageURL}).register(ctx, mgr))
		}
	}
	return err
}

func (c *sources) register(ctx context.Context, mgr manager.Manager) error {
	control := c.newController(mgr, c.kind).For(newSource(c.kind), onChangeOf(c.chargeOf))
	if c.kind == sourcev1.GitRepositoryKind {
		if err := index(ctx, mgr, &sourcev1.GitRepository{}, byInclude, includesOf); err != nil {
			return err
		}
		control.Watches(&sourcev1.GitRepository{}, handler.EnqueueRequestsFromMapFunc(c.includers), onChangeOf(c.offerOf))
	}
	if c.kind == sourcev1.HelmChartKind {
		if err := c.watchChartSources(ctx, mgr, control); err != nil {
			return err
		}
	}
	if err := c.watchReferences(ctx, mgr, control, newSource(c.kind)); err != nil {
		return err
	}
	return control.Complete(c)
}

func (c *mirrors) register(mgr manager.Manager) error {
	used := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, user client.Object) (requests []reconcile.Request) {
		for _, name := range ofKind(c.kind, applierOf(user).source) {
			requests = append(requests, reconcile.Request{NamespacedName: name})
		}
		return requests
	})
	control := c.newController(mgr, mirrorKind(c.kind)).For(newSource(c.kind), onChangeOf(c.offerOf))
	for _, kind := range c.scope.applierKinds() {
		control.Watches(newApplier(kind), used, onChangeOf(c.chargeOf))
	}
	return control.Complete(c)
}

func (c *kustomizations) register(ctx context.Context, mgr manager.Manager) error {
	if err := errors.Join(index(ctx, mgr, &api.Kustomization{}, byNeighbour, neighboursOf), mgr.GetFieldIndexer().IndexField(ctx, &api.Kustomization{}, byClaim, claimKeys)); err != nil {
		return err
	}
	control, err := c.newApplierController(ctx, mgr, kustomizev1.KustomizationKind, onChangeOf(c.offerOf))
	if err != nil {
		return err
	}
	return control.Watches(&api.Kustomization{}, handler.EnqueueRequestsFromMapFunc(c.neighbours), onChangeOf(client.Object.GetResourceVersion)).
		WatchesRawSource(c.driftSource()).
		Complete(c)
}

func (c *releases) register(ctx context.Context, mgr manager.Manager) error {
	control, err := c.newApplierController(ctx, mgr, helmv2.HelmReleaseKind, onChangeOf(c.chartOfferOf))
	if err != nil {
		return err
	}
	return control.Complete(c)
}

// newApplierController also wakes an object of kind for a change of its dependencies, its
// ConfigMaps and Secrets, and those changes of its source that pass news.
func (c appliers) newApplierController(ctx context.Context, mgr manager.Manager, kind string, news builder.Predicates) (*builder.Builder, error) {
	var errs []error
	naming := func(relation, named string, names func(applier) []kindName) handler.MapFunc {
		errs = append(errs, index(ctx, mgr, newApplier(kind), relation+named, func(object client.Object) []client.ObjectKey {
			return ofKind(named, names(applierOf(object))...)
		}))
		return func(ctx context.Context, object client.Object) []reconcile.Request {
			return c.indexed(ctx, newApplierList(kind), relation+named, object)
		}
	}
	control := c.newController(mgr, kind).For(newApplier(kind), onChangeOf(c.chargeOf))
	for _, other := range c.watched {
		dependents, readers := naming(byDependency, other, applier.dependencies), naming(byReadyExpr, other, applier.readByExpressions)
		control.Watches(newApplier(other), handler.EnqueueRequestsFromMapFunc(dependents), onChangeOf(readinessOf)).
			Watches(newApplier(other), handler.EnqueueRequestsFromMapFunc(readers), onChangeOf(client.Object.GetResourceVersion))
	}
	for _, source := range servedSourceKinds(mgr) {
		users := naming(bySource, source, func(user applier) []kindName { return []kindName{user.source} })
		control.Watches(newSource(source), handler.EnqueueRequestsFromMapFunc(users), news).
			WatchesRawSource(c.follow(mirrorKind(source), users))
	}
	return control, errors.Join(append(errs, c.watchReferences(ctx, mgr, control, newApplier(kind)))...)
}

// newController wakes an object when its run of kind moves.
func (a access) newController(mgr manager.Manager, kind string) *builder.Builder {
	itself := func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(object)}}
	}
	return builder.ControllerManagedBy(mgr).
		Named(strings.ToLower(kind)).
		WatchesRawSource(a.follow(kind, itself)).
		WithOptions(controllerOptions())
}

func controllerOptions() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: concurrentReconciles,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstErrorDelay, lastErrorDelay),
	}
}

// follow wakes those whom a run concerns when it needs a decision, or has news for the status.
func (a access) follow(kind string, concerned handler.MapFunc) source.Source {
	notable := []string{string(stages.Gate), string(stages.Health), store.End}
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		stop, err := a.engine.Log.Follow(ctx, bus.Key{Kind: kind}, func(entry store.Entry, err error) {
			if err != nil {
				log.FromContext(ctx).Error(err, "cannot read an event")
			} else if slices.Contains(notable, entry.Next) && !isOwnStep(entry) {
				object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: entry.Object.Namespace, Name: entry.Object.Name}}
				for _, request := range concerned(ctx, object) {
					queue.Add(request)
				}
			}
		})
		if err == nil {
			context.AfterFunc(ctx, stop)
		}
		return err
	})
}

// isOwnStep reports whether the reconcile that wrote entry has gone on from it by itself.
func isOwnStep(entry store.Entry) bool {
	byWorker := entry.Attempt > 0
	return entry.Object.Kind == kustomizev1.KustomizationKind && !byWorker && (entry.Stage == store.Start || entry.Stage == string(stages.Apply))
}

func index[O client.Object](ctx context.Context, mgr manager.Manager, kind O, name string, references func(O) []client.ObjectKey) error {
	return mgr.GetFieldIndexer().IndexField(ctx, kind, name, func(object client.Object) (keys []string) {
		referrer, _ := object.(O)
		for _, reference := range references(referrer) {
			keys = append(keys, reference.String())
		}
		return keys
	})
}

// referrers finds the Kustomizations that refer to an object.
func (c *kustomizations) referrers(index string) handler.MapFunc {
	return func(ctx context.Context, object client.Object) []reconcile.Request {
		return c.indexed(ctx, &api.KustomizationList{}, index, object)
	}
}

func (c *sources) includers(ctx context.Context, object client.Object) []reconcile.Request {
	return c.indexed(ctx, &sourcev1.GitRepositoryList{}, byInclude, object)
}

func (a access) indexed(ctx context.Context, list client.ObjectList, index string, object client.Object) (requests []reconcile.Request) {
	err := a.client.List(ctx, list, client.MatchingFields{index: client.ObjectKeyFromObject(object).String()}, client.UnsafeDisableDeepCopy)
	if err == nil {
		err = apimeta.EachListItem(list, func(item runtime.Object) error {
			referrer, _ := item.(client.Object)
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(referrer)})
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "cannot list what refers to an object", "by", index)
	}
	return requests
}
