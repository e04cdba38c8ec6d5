package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

const (
	// FieldManager must differ from apply's. Apply's cleanup would take over the
	// finalizer of a Kustomization that another one applies, and then drop it.
	FieldManager = "sluice"
	// ConflictDelay is the pause before another look at what someone else changed first.
	ConflictDelay = 20 * time.Millisecond
	// maxText bounds an error or a warning in a status.
	maxText = 700
	// cachedRenders is the size of [Env.RenderedData].
	cachedRenders = 256
	// cachedSecrets is the size of [Env.RenderedSecrets]. Every reconcile needs its entry.
	cachedSecrets = 8192
	// cachedPolicyFiles is the size of [Env.PolicyFiles]. Most entries are empty.
	cachedPolicyFiles = 32768
)

// ErrSecretsUnknown keeps a run from starting without the secrets that it would have to mask.
var ErrSecretsUnknown = errors.New("cannot tell which values to mask")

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
	// HelmGates give HelmReleases other defaults.
	HelmGates helmspec.Gates
	// Guard says which deletions wait for approval.
	Guard prune.Policy
	// Plugins are the stages between postbuild and the gate.
	Plugins stages.Plugins
	// Targets gives each Kustomization's cluster and user.
	Targets *target.Resolver
	// Agents reaches the clusters that have an agent.
	Agents *agent.Hub

	Scope Scope
	// Pauses hold back every reconcile.
	Pauses []*Pause
	// StorageURL is where others can download the sources' artifacts, if anywhere.
	StorageURL string
	// Events must write core events, which are those that Flux's tools read.
	Events record.EventRecorder
}

// SpecOf returns what a run of k records as its spec: k's own, with the options that bear on a render.
func (o Options) SpecOf(k *api.Kustomization) stages.Spec {
	spec := stages.Spec{
		Kustomization:    k.Spec,
		LenientVariables: o.LenientVariables,
		NoRemoteBases:    o.NoRemoteBases,
		Plugins:          o.Plugins.For(k.Namespace, k.Spec.OwnerName(k.Name)),
	}
	spec.Kustomization.StrictPatches = k.Spec.StrictPatches || o.StrictPatches
	return spec
}

// Env is what every controller works with.
type Env struct {
	Engine *engine.Engine
	// Client reads from the cache, and writes to the API server.
	Client client.Client
	// Live reads from the API server: what a decision rests on, and all Secrets.
	Live    client.Reader
	Options Options
	// RenderedData caches the ConfigMaps' data in a render, by the digest of the render's event.
	RenderedData *lru.Cache
	// RenderedSecrets caches which objects of a Kustomization's or a HelmRelease's newest render hold secrets, by its UID.
	RenderedSecrets *lru.Cache
	// PolicyFiles caches what trees, files and renders say of ChangePolicies, by their digests.
	PolicyFiles *lru.Cache

	credentials credentials
}

// NewEnv returns the environment for the controllers of mgr.
func NewEnv(mgr manager.Manager, runs *engine.Engine, options Options) *Env {
	return &Env{
		Engine: runs, Client: client.WithFieldOwner(mgr.GetClient(), FieldManager), Live: mgr.GetAPIReader(), Options: options,
		RenderedData: lru.New(cachedRenders), RenderedSecrets: lru.New(cachedSecrets), PolicyFiles: lru.New(cachedPolicyFiles),
		credentials: newCredentials(),
	}
}

// NewScheme returns the scheme that the controllers' manager must have.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(corev1.AddToScheme(scheme), sourcev1.AddToScheme(scheme), api.AddToScheme(scheme), fleetv1.AddToScheme(scheme), changepolicy.AddToScheme(scheme))
}

// GetLive reads an object that a spec names. A name that the client would refuse
// to send, such as "infra/db", is not found, so that the status says so.
func (e *Env) GetLive(ctx context.Context, name client.ObjectKey, object client.Object) error {
	if name.Name == "" || len(rest.IsValidPathSegmentName(name.Name))+len(rest.IsValidPathSegmentName(name.Namespace)) > 0 {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "object"}, name.Name)
	}
	return e.Live.Get(ctx, name, object)
}

// AddFinalizer saves Flux's finalizer on the object, unless it is there.
func (e *Env) AddFinalizer(ctx context.Context, object client.Object) error {
	if HasFinalizer(object) {
		return nil
	}
	return e.editFinalizers(ctx, object, controllerutil.AddFinalizer)
}

// RemoveFinalizer lets the cluster remove a deleted object.
func (e *Env) RemoveFinalizer(ctx context.Context, object client.Object) error {
	if !HasFinalizer(object) {
		return nil
	}
	return e.editFinalizers(ctx, object, controllerutil.RemoveFinalizer)
}

// HasFinalizer looks for Flux's finalizer, which has one name for all kinds.
func HasFinalizer(object client.Object) bool {
	return controllerutil.ContainsFinalizer(object, sourcev1.SourceFinalizer)
}

func (e *Env) editFinalizers(ctx context.Context, object client.Object, edit func(client.Object, string) bool) error {
	before := deepCopy(object)
	edit(object, sourcev1.SourceFinalizer)
	return client.IgnoreNotFound(e.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// RemoveAnnotation removes an annotation that a sluice command has set. One from Git would only come back.
func (e *Env) RemoveAnnotation(ctx context.Context, object client.Object, annotation string) error {
	if _, found := object.GetAnnotations()[annotation]; !found || !IsSetByCommand(object, annotation) {
		return nil
	}
	annotations := maps.Clone(object.GetAnnotations())
	delete(annotations, annotation)
	return e.SetAnnotations(ctx, object, annotations, FieldManager)
}

// SetAnnotations replaces an object's annotations, unless the object has changed.
func (e *Env) SetAnnotations(ctx context.Context, object client.Object, annotations map[string]string, fieldManager string) error {
	// The response goes into a copy, since the object's status may have edits that are not saved yet.
	patched := deepCopy(object)
	patched.SetAnnotations(annotations)
	err := e.Client.Patch(ctx, patched, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}), client.FieldOwner(fieldManager))
	object.SetAnnotations(patched.GetAnnotations())
	object.SetResourceVersion(patched.GetResourceVersion())
	object.SetManagedFields(patched.GetManagedFields())
	return err
}

// RequestReconcile sets Flux's annotation for that on an object, unless the object has this request already.
func (e *Env) RequestReconcile(ctx context.Context, object client.Object, request string) error {
	if object.GetAnnotations()[meta.ReconcileRequestAnnotation] == request {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, meta.ReconcileRequestAnnotation, request)
	return e.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
}

// IsSetByCommand reports whether the sluice command, or a ChangePolicy in its place, wrote an annotation. The object must not come from the cache, which drops managedFields.
func IsSetByCommand(object client.Object, annotation string) bool {
	return kubeobj.IsAnnotatedBy(object, api.CommandFieldManager, annotation) || kubeobj.IsAnnotatedBy(object, api.PolicyFieldManager, annotation)
}

// Apply writes an object, without its status, by server-side apply. The object becomes what the API server then has.
func (e *Env) Apply(ctx context.Context, object client.Object, fieldManager string) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	delete(fields, "status")
	applied := &unstructured.Unstructured{Object: fields}
	if err := e.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(applied), client.FieldOwner(fieldManager), client.ForceOwnership); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(applied.Object, object)
}

func deepCopy[O client.Object](object O) O {
	copied, _ := object.DeepCopyObject().(O)
	return copied
}

// IsDeleted reports whether the object has been deleted, and waits for its finalizers.
func IsDeleted(object client.Object) bool { return !object.GetDeletionTimestamp().IsZero() }

// Requeue ends a reconcile that wants another after wait, or none for 0.
func Requeue(ctx context.Context, wait time.Duration, err error) (reconcile.Result, error) {
	switch {
	case err == nil:
		return reconcile.Result{RequeueAfter: wait}, nil
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err), errors.Is(err, bus.ErrConflict), errors.Is(err, engine.ErrBusy):
		return reconcile.Result{RequeueAfter: ConflictDelay}, nil
	case errors.Is(err, ErrNotYet):
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	return reconcile.Result{}, err
}

// ErrNotYet ends a reconcile that waits briefly for another object. The status stays as it is.
var ErrNotYet = errors.New("it waits for another object")

// Clip shortens an error or a warning for a status.
func Clip(text string) string { return phrase.Clip(text, maxText) }

// RecoverAsError, when deferred, turns a panic into *err. It is for code that finds the secrets to mask,
// without which no run may start. Only the stack is logged, since the panic's value is not masked.
func RecoverAsError(ctx context.Context, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%w: a panic of type %T, whose stack is in the log of serve", ErrSecretsUnknown, value)
		log.FromContext(ctx).Error(*err, "cannot start a run", "stack", string(debug.Stack()))
	}
}

// RecoverAndLog, when deferred, keeps a panic in an explanation from holding up the run that it explains.
func RecoverAndLog(ctx context.Context) {
	if value := recover(); value != nil {
		log.FromContext(ctx).Error(fmt.Errorf("%v", value), "cannot explain a run", "stack", string(debug.Stack()))
	}
}
