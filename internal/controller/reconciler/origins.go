package reconciler

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// cachedParents lets the many children of one parent share one reading of its render.
const cachedParents = 64

// A child waits this long for its parent's first render, which spares it from masking all its values.
const (
	parentPatience = 30 * time.Second
	awaitedParents = 8192
)

// Origins tells a run in which files and lines its spec was written, from the render of the object's parent.
type Origins struct {
	env *controller.Env
	// children holds a function that returns the children in a render, by the digest of the render's event.
	children *lru.Cache
	// awaitedSince holds when a child first waited for a parent's render, by the parent's UID.
	awaitedSince *lru.Cache
}

// NewOrigins returns a finder with an empty cache.
func NewOrigins(env *controller.Env) Origins {
	return Origins{env: env, children: lru.New(cachedParents), awaitedSince: lru.New(awaitedParents)}
}

// child is a Kustomization or a HelmRelease as its parent rendered it.
type child struct {
	object  client.Object
	origins stages.Origins
}

// matches reports whether the fields that the origins point into are the same in object.
func (c child) matches(object client.Object) bool {
	switch rendered := c.object.(type) {
	case *api.Kustomization:
		live, _ := object.(*api.Kustomization)
		return equality.Semantic.DeepEqual(rendered.Spec.Patches, live.Spec.Patches)
	case *api.HelmRelease:
		live, _ := object.(*api.HelmRelease)
		return equality.Semantic.DeepEqual(rendered.Spec.PostRenderers, live.Spec.PostRenderers) &&
			equality.Semantic.DeepEqual(rendered.Flux().GetValues(), live.Flux().GetValues())
	}
	return false
}

// Put fills [stages.OriginsSlot] for the run that follows previous.
func (o Origins) Put(ctx context.Context, inputs *stages.Payloads, self controller.Applier, previous *controller.Run) (err error) {
	defer controller.RecoverAsError(ctx, &err)
	parent, found := kubeobj.ParentOf(self.Object)
	if !found {
		return nil
	}
	children, err := o.childrenOf(ctx, parent)
	if err != nil {
		return err
	}
	rendered := children[self.Ref]
	matches := rendered.matches(self.Object)
	if matches && len(unvouchedValues(self.Object, rendered.object)) == 0 {
		return stages.OriginsSlot.Put(ctx, inputs, rendered.origins)
	}
	// The object was edited by hand, or the parent has yet to apply this render. What was known of the same spec still holds.
	known, found, err := controller.Payload(ctx, previous, stages.OriginsSlot)
	if err != nil {
		return err
	}
	if previous.Owner.UID != self.Object.GetUID() {
		known = nil
	} else if found && previous.Owner.Generation == self.Object.GetGeneration() {
		return stages.OriginsSlot.Put(ctx, inputs, known)
	}
	if rendered.object == nil {
		if err := o.awaitParent(ctx, self.Object); err != nil {
			return err
		}
	}
	// The spec may hold the secrets of either version, and of one that the log lacks.
	origins := stages.Origins{}
	if matches {
		maps.Copy(origins, rendered.origins)
	}
	addSecrets(origins, slices.Concat(known[""].Secrets, rendered.origins[""].Secrets))
	if err := AssumeSecrets(ctx, o.env, origins, self.Object, self.Object, rendered.object); err != nil || len(origins) == 0 {
		return err
	}
	return stages.OriginsSlot.Put(ctx, inputs, origins)
}

// awaitParent returns [controller.ErrNotYet] while the parent is about to make its first render, if that tells which of the object's values are secret.
func (o Origins) awaitParent(ctx context.Context, object client.Object) error {
	ancestors, err := policies.AncestorsOf(ctx, o.env, object)
	if err != nil || !slices.ContainsFunc(ancestors, namesSecrets) || len(unvouchedValues(object, nil)) == 0 {
		return err
	}
	parent := ancestors[0]
	if parent.UID == object.GetUID() || parent.Spec.Suspend || !o.env.Options.Scope.Selects(parent) {
		return nil
	}
	render, err := LastRender(ctx, o.env, controller.ApplierOf(parent).Ref)
	if err != nil || render.Sequence > 0 {
		return err
	}
	if newest, err := o.env.NewestRun(ctx, controller.RunKey(parent)); err != nil || newest.Failed() {
		return err
	}
	cached, _ := o.awaitedSince.Get(parent.UID)
	since, isAwaited := cached.(time.Time)
	if !isAwaited {
		since = time.Now()
		o.awaitedSince.Add(parent.UID, since)
	}
	if time.Since(since) > parentPatience {
		return nil
	}
	return controller.ErrNotYet
}

func (o Origins) childrenOf(ctx context.Context, parent client.ObjectKey) (map[controller.Ref]child, error) {
	entry, err := LastRender(ctx, o.env, controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: parent})
	if err != nil {
		return nil, err
	}
	type reader = func() (map[controller.Ref]child, error)
	cached, _ := o.children.Get(entry.Digest)
	read, known := cached.(reader)
	if !known {
		read = sync.OnceValues(func() (map[controller.Ref]child, error) { return o.readChildren(ctx, parent, entry) })
		o.children.Add(entry.Digest, read)
	}
	children, err := read()
	if err != nil {
		o.children.Remove(entry.Digest)
	}
	return children, err
}

func (o Origins) readChildren(ctx context.Context, parent client.ObjectKey, entry store.Entry) (_ map[controller.Ref]child, err error) {
	defer controller.RecoverAsError(ctx, &err) // a panic would stay in the cache
	run, err := LoadRecord(ctx, o.env, parent, entry)
	if err != nil {
		return nil, err
	}
	children := map[controller.Ref]child{}
	for _, object := range run.Rendered() {
		rendered := controller.NewApplier(object.Final.GetKind())
		if !isReconciled(o.env, object.Final) || runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, rendered) != nil {
			continue
		}
		applier := controller.ApplierOf(rendered)
		files := applier.Source.String()
		if release, ok := rendered.(*api.HelmRelease); ok {
			files = helmspec.ChartSourceName(release.Spec.HelmReleaseSpec, release.Namespace)
		}
		children[applier.Ref] = child{object: rendered, origins: object.Origins(files)}
	}
	return children, nil
}

// isReconciled reports whether a rendered object is of a kind that gets renders of its own.
func isReconciled(env *controller.Env, object *unstructured.Unstructured) bool {
	if kubeobj.IsHelmRelease(object) {
		return env.Options.Scope.Helm
	}
	return kubeobj.IsFluxKustomization(object)
}
