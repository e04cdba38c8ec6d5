package reconciler

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

// cachedVersions is above the number of objects that one change is likely to reach.
const cachedVersions = 8192

// Reader reads the objects that one controller reconciles, from the cache where that is safe.
type Reader struct {
	env *controller.Env
	// versions has each object's resourceVersion as its last reconcile left it.
	versions *lru.Cache
}

// NewReader returns a reader that knows no object yet.
func NewReader(env *controller.Env) *Reader {
	return &Reader{env: env, versions: lru.New(cachedVersions)}
}

// Get reads a Kustomization or a HelmRelease. [Reader.Done] must follow.
func (r *Reader) Get(ctx context.Context, name client.ObjectKey, object controller.Object) error {
	entry, _ := r.versions.Get(name)
	lastSeen, _ := entry.(string)
	r.versions.Remove(name) // if the reconcile fails, a write may have landed unseen
	if r.env.Client.Get(ctx, name, object) == nil && isRecent(object, lastSeen) && isWhole(object) {
		return nil
	}
	reflect.ValueOf(object).Elem().SetZero() // a read that fails must not leave the cached copy
	return r.env.Live.Get(ctx, name, object)
}

// Done follows a reconcile that has succeeded.
func (r *Reader) Done(object controller.Object) {
	r.versions.Add(client.ObjectKeyFromObject(object), object.GetResourceVersion())
}

// isRecent reports whether a cached object has all that this process has read or written. It can then lack only what
// another has written just now. That can happen after any read, and a save still refuses it.
func isRecent(cached controller.Object, lastSeen string) bool {
	if lastSeen == "" {
		// A new object first gets its finalizer. That write is conditional, and returns the live object.
		return !controller.HasFinalizer(cached) && len(cached.GetConditions()) == 0
	}
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), lastSeen)
	return err == nil && order >= 0
}

// isWhole reports whether a cached object has all that a reconcile needs of it.
func isWhole(cached controller.Object) bool {
	// To remove these annotations takes managedFields, which the cache drops.
	_, rollsBack := cached.GetAnnotations()[api.RollbackAnnotation]
	_, reapplies := cached.GetAnnotations()[api.ReapplyAnnotation]
	return !rollsBack && !reapplies && !mayBePruned(cached) && !controller.IsDeleted(cached) // a deleted object may be gone
}

// mayBePruned reports whether an object has been applied, and names no run. A copy that was listed while the CRD lacked
// Sluice's fields looks like that, and has the version of the whole object.
func mayBePruned(cached controller.Object) bool {
	switch object := cached.(type) {
	case *api.Kustomization:
		return object.Status.Inventory != nil && object.Status.AdmittedRun == ""
	case *api.HelmRelease:
		wasApplied := object.Status.Inventory != nil || object.Status.StorageNamespace != ""
		return wasApplied && object.Status.AdmittedRun == ""
	}
	return false
}
