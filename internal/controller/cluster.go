// Package controller starts runs for the sources, Kustomizations and HelmReleases of a
// cluster, and is the only writer of their status.
//
// A reconcile never waits for a run, and remembers only shortcuts. It folds the
// object's newest run into the status, compares that run's recorded inputs with
// those that a run would have now, and takes the one step that is due. So a
// restart, at any point, is only another reconcile.
package controller

import (
	"context"
	"errors"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/guard"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// fieldManager must not be apply's, whose clean-up would take over the
	// finalizer of a Kustomization that another one applies, and then drop it.
	fieldManager = "sluice"
	// lostRaceDelay is the pause before another look at what someone else changed first.
	lostRaceDelay = 20 * time.Millisecond
)

// Options are the settings that hold for all objects.
type Options struct {
	// LenientVariables turns an undefined variable into "".
	LenientVariables bool
	// StrictPatches sets strictPatches on every Kustomization and HelmRelease.
	StrictPatches bool
	// NoCrossNamespaceRefs refuses a source in another namespace.
	NoCrossNamespaceRefs bool
	// NoRemoteBases refuses remote bases and files by URL.
	NoRemoteBases bool
	// AdditiveReadyExpr has a dependency with a readyExpr pass the usual check too.
	AdditiveReadyExpr bool
	// Guard says which deletions wait for approval.
	Guard guard.Policy
	// Plugins are the stages between postbuild and the gate.
	Plugins stages.Plugins
	// Targets gives each Kustomization's cluster and user.
	Targets *target.Resolver

	// Agents reaches the clusters that have one.
	Agents *agent.Hub

	Scope Scope
	// StorageURL is where others reach [Artifacts], if they can.
	StorageURL string
	// Events must write core events, which are those that Flux's tools read.
	Events record.EventRecorder
}

// NewScheme returns the scheme that the manager of [Watch] must have.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(corev1.AddToScheme(scheme), sourcev1.AddToScheme(scheme), api.AddToScheme(scheme), fleet.AddToScheme(scheme))
}

// Watch adds the controllers to mgr.
func Watch(ctx context.Context, mgr manager.Manager, runs *engine.Engine, options Options) error {
	shared := access{engine: runs, client: client.WithFieldOwner(mgr.GetClient(), fieldManager), live: mgr.GetAPIReader()}
	shared.events, shared.scope = options.Events, options.Scope
	if err := shared.registerSources(ctx, mgr, options.StorageURL); err != nil {
		return err
	}
	if err := (&fleets{access: shared, noCrossNamespaceRefs: options.NoCrossNamespaceRefs, guarded: !options.Guard.Off}).register(ctx, mgr); err != nil {
		return err
	}
	both := appliers{access: shared, options: options, origins: lru.New(cachedParents), watched: servedApplierKinds(mgr)}
	if options.Scope.Helm {
		if err := (&releases{both}).register(ctx, mgr); err != nil {
			return err
		}
	}
	control := &kustomizations{appliers: both, outlines: lru.New(cachedOutlines), versions: lru.New(cachedOutlines)}
	control.shared.byInputs = lru.New(cachedOutlines)
	return control.register(ctx, mgr)
}

// access is what all the controllers work with.
type access struct {
	engine *engine.Engine
	// client reads from the cache, which holds only Flux's kinds.
	client client.Client
	// live reads from the API server: what a decision rests on, and all Secrets.
	live   client.Reader
	events record.EventRecorder
	scope  Scope
}

// requeue ends a reconcile that wants another after wait, or none for 0.
func requeue(ctx context.Context, wait time.Duration, err error) (reconcile.Result, error) {
	switch {
	case err == nil:
		return reconcile.Result{RequeueAfter: wait}, nil
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err), errors.Is(err, bus.ErrConflict), errors.Is(err, engine.ErrBusy):
		return reconcile.Result{RequeueAfter: lostRaceDelay}, nil
	}
	return reconcile.Result{}, err
}

// needsOperator reports whether err comes from a store that will not mend itself.
func needsOperator(err error) bool {
	return errors.Is(err, bus.ErrFull) || errors.Is(err, bus.ErrUnreadable) || errors.Is(err, store.ErrWrongKey)
}

// editFinalizers saves what edit does to the object's finalizers, if anything.
func (a access) editFinalizers(ctx context.Context, object client.Object, edit func(client.Object, string) bool) error {
	before, _ := object.DeepCopyObject().(client.Object)
	if !edit(object, sourcev1.SourceFinalizer) { // Flux uses one name for all kinds
		return nil
	}
	return client.IgnoreNotFound(a.client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// get reads an object that a spec names. One whose name the client would refuse
// to send, such as "infra/db", is not found, so that the status says so.
func (a access) get(ctx context.Context, name client.ObjectKey, object client.Object) error {
	if name.Name == "" || len(rest.IsValidPathSegmentName(name.Name))+len(rest.IsValidPathSegmentName(name.Namespace)) > 0 {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "object"}, name.Name)
	}
	return a.live.Get(ctx, name, object)
}
