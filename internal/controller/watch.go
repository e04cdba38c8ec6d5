package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// BySource, followed by a kind of source, names the index of the objects that use such a source.
const BySource = "source."

const (
	// concurrentReconciles can be small, since no reconcile waits for a run.
	concurrentReconciles = 8
	// An error of a reconcile itself, such as an unreachable log, backs off between these.
	firstErrorDelay = 100 * time.Millisecond
	lastErrorDelay  = 30 * time.Second
)

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// NewBuilder starts a controller for a kind.
func NewBuilder(mgr manager.Manager, kind string) *builder.Builder {
	return builder.ControllerManagedBy(mgr).Named(strings.ToLower(kind)).WithOptions(ctrlcontroller.Options{
		MaxConcurrentReconciles: concurrentReconciles,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstErrorDelay, lastErrorDelay),
	})
}

// IsServed reports whether the cluster has a CRD for the kind. An older Flux lacks some.
func IsServed(mgr manager.Manager, kind schema.GroupVersionKind) bool {
	_, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	return !apimeta.IsNoMatchError(err)
}

// ServedSourceKinds returns the kinds of source that the cluster has.
func ServedSourceKinds(mgr manager.Manager) []sourcespec.Kind {
	return slices.DeleteFunc(sourcespec.Kinds(), func(kind sourcespec.Kind) bool {
		return !IsServed(mgr, sourcev1.GroupVersion.WithKind(kind.Name))
	})
}

// Requests returns a request to reconcile each of the objects.
func Requests(names ...client.ObjectKey) (requests []reconcile.Request) {
	for _, name := range names {
		requests = append(requests, reconcile.Request{NamespacedName: name})
	}
	return requests
}

// Itself maps an object to a reconcile of that object.
func Itself(_ context.Context, object client.Object) []reconcile.Request {
	return Requests(client.ObjectKeyFromObject(object))
}

// WatchRuns reconciles the objects that a run of kind concerns, when the run needs a decision or has news for a status.
func (e *Env) WatchRuns(kind string, concerned handler.MapFunc) ctrlsource.Source {
	return ctrlsource.Func(func(ctx context.Context, queue Queue) error {
		stop, err := e.Engine.Log.Follow(ctx, bus.Key{Kind: kind}, func(entry store.Entry, err error) {
			if err != nil {
				log.FromContext(ctx).Error(err, "cannot read an event")
				return
			}
			if !needsReconcile(entry) {
				return
			}
			object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: entry.Object.Namespace, Name: entry.Object.Name}}
			for _, request := range concerned(ctx, object) {
				queue.Add(request)
			}
		})
		if err == nil {
			context.AfterFunc(ctx, stop)
		}
		return err
	})
}

func needsReconcile(entry store.Entry) bool {
	byController := entry.Attempt == 0
	if byController && slices.Contains([]string{store.Start, string(stages.Apply)}, entry.Stage) {
		return false // the reconcile that wrote the event has gone on from it
	}
	return slices.Contains([]string{string(stages.Gate), string(stages.Health), store.End}, entry.Next)
}

// Index indexes the objects of referrer's kind by the objects that they name.
// It returns the function that finds the referrers of such an object.
func (e *Env) Index(ctx context.Context, mgr manager.Manager, referrer client.Object, index string, names func(client.Object) []client.ObjectKey) (handler.MapFunc, error) {
	kind, err := e.Client.GroupVersionKindFor(referrer)
	if err != nil {
		return nil, err
	}
	empty, err := e.Client.Scheme().New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err != nil {
		return nil, err
	}
	referrers := func(ctx context.Context, object client.Object) []reconcile.Request {
		list, _ := empty.DeepCopyObject().(client.ObjectList)
		return e.ListRequests(ctx, list, client.MatchingFields{index: client.ObjectKeyFromObject(object).String()})
	}
	return referrers, mgr.GetFieldIndexer().IndexField(ctx, referrer, index, func(object client.Object) (keys []string) {
		for _, name := range names(object) {
			keys = append(keys, name.String())
		}
		return keys
	})
}

// ListRequests returns a request for each cached object that the filter matches.
func (e *Env) ListRequests(ctx context.Context, list client.ObjectList, filter client.ListOption) (requests []reconcile.Request) {
	objects, err := e.ListCached(ctx, list, filter)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "cannot list the objects to reconcile", "filter", filter)
	}
	for _, object := range objects {
		requests = append(requests, Itself(ctx, object)...)
	}
	return requests
}

// ListCached returns the cache's own objects, which must not be changed.
func (e *Env) ListCached(ctx context.Context, list client.ObjectList, filters ...client.ListOption) (objects []client.Object, err error) {
	if err := e.Client.List(ctx, list, append(filters, client.UnsafeDisableDeepCopy)...); err != nil {
		return nil, err
	}
	err = apimeta.EachListItem(list, func(item runtime.Object) error {
		object, _ := item.(client.Object)
		objects = append(objects, object)
		return nil
	})
	return objects, err
}

// OnChangeOf passes creations, deletions, and the updates that change view.
func OnChangeOf[O client.Object, V comparable](view func(O) V) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
		before, _ := update.ObjectOld.(O)
		after, _ := update.ObjectNew.(O)
		return view(before) != view(after)
	}})
}

// OnRequest passes the updates that ask something of an object's own controller.
func (e *Env) OnRequest() builder.Predicates {
	type request struct {
		owner       stages.Owner
		statusWiped bool
		// inOutage has a reconcile tried until NATS is back, which then sets Ready again.
		inOutage    bool
		selected    bool
		annotations [5]string
		// labels decide which ChangePolicies select the object.
		labels string
	}
	return OnChangeOf(func(object client.Object) request {
		annotations := object.GetAnnotations()
		applier := ApplierOf(object).Object
		return request{
			owner:       OwnerOf(object),
			statusWiped: applier != nil && len(applier.GetConditions()) == 0,
			inOutage:    ShowsOutage(object),
			selected:    e.Options.Scope.Selects(object),
			labels:      labels.FormatLabels(object.GetLabels()),
			annotations: [5]string{
				annotations[api.RollbackAnnotation], annotations[api.ApproveAnnotation], annotations[api.CarriedAnnotation], annotations[api.ReapplyAnnotation],
				annotations[api.SoakAnnotation],
			},
		}
	})
}
