package fence

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// trust is how long one look at the Kustomization covers writes. It is far below a job's lease.
	trust = time.Second
	// conditionalTries bounds the race with a controller that writes to an object all the time.
	conditionalTries = 5
	// absent is the version of an object that does not exist. An apply that creates
	// ignores it, and one that finds an object is refused: no object has it.
	absent = "1"
)

// Writer is a client for a worker that may stall at any point, and go on after a newer run has written.
//
// Each write is conditional on a version of its object, and follows a look at
// the Kustomization that came after that version was read. A newer run was thus
// admitted after the read, and what it wrote makes the API server refuse ours.
type Writer struct {
	client.Client
	// admitted returns an error once another run may write.
	admitted func(context.Context) error

	mutex    sync.Mutex
	versions map[identity]version
	looked   time.Time
	// unread has the error of each object whose last read failed.
	unread sync.Map
}

type identity struct {
	schema.GroupKind
	client.ObjectKey
}

type version struct {
	uid             types.UID
	resourceVersion string
	firstRead       time.Time
}

// Get notes the version that it reads.
func (w *Writer) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	id := w.identify(object, key)
	err := w.Client.Get(ctx, key, object, options...)
	switch w.unread.Delete(id); {
	case err == nil:
		w.note(id, object.GetUID(), object.GetResourceVersion())
	case apierrors.IsNotFound(err):
		w.note(id, "", absent)
	case !apierrors.IsForbidden(err) && !apimeta.IsNoMatchError(err):
		w.unread.Store(id, err)
	}
	return err
}

// Saw notes an object that was read through another client.
func (w *Writer) Saw(object client.Object) {
	w.note(w.identify(object, client.ObjectKeyFromObject(object)), object.GetUID(), object.GetResourceVersion())
}

// Update relies on the version in object.
func (w *Writer) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	if _, err := w.permit(ctx, object); err != nil {
		return err
	}
	return w.Client.Update(ctx, object, options...)
}

// Delete removes only the very state that the caller has judged: the object may
// since have been made again, or have passed to another Kustomization.
func (w *Writer) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	if _, err := w.permit(ctx, object); err != nil {
		return err
	}
	judged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return w.Client.Delete(ctx, object, append(options, judged)...)
}

// Patch makes an apply conditional. Other patches only tidy up metadata.
func (w *Writer) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	// ssa takes an object that it could not read for an absent one, and would overwrite what it must leave alone.
	failed, _ := w.unread.Load(w.identify(object, client.ObjectKeyFromObject(object)))
	if err, unread := failed.(error); unread {
		return err
	}
	if slices.Contains(new(client.PatchOptions).ApplyOptions(options).DryRun, metav1.DryRunAll) {
		return w.Client.Patch(ctx, object, patch, options...)
	}
	if patch.Type() == types.ApplyPatchType && object.GetUID() == "" && object.GetResourceVersion() == "" {
		if settled, err := w.applyConditionally(ctx, object, patch, options); settled {
			return err
		}
	}
	if _, err := w.permit(ctx, object); err != nil {
		return err
	}
	return w.Client.Patch(ctx, object, patch, options...)
}

func (w *Writer) applyConditionally(ctx context.Context, object client.Object, patch client.Patch, options []client.PatchOption) (settled bool, err error) {
	for range conditionalTries {
		read, err := w.permit(ctx, object)
		if err != nil {
			return true, err
		}
		object.SetUID(read.uid)
		object.SetResourceVersion(read.resourceVersion)
		if err = w.Client.Patch(ctx, object, patch, options...); !apierrors.IsConflict(err) {
			return true, err
		}
		object.SetUID("")
		object.SetResourceVersion("")
		live, _ := object.DeepCopyObject().(client.Object)
		if err := w.Get(ctx, client.ObjectKeyFromObject(object), live); client.IgnoreNotFound(err) != nil {
			return true, err
		}
	}
	return false, nil
}

// permit returns the version that a write to object may replace. One look serves all that was read before it.
func (w *Writer) permit(ctx context.Context, object client.Object) (version, error) {
	id := w.identify(object, client.ObjectKeyFromObject(object))
	w.mutex.Lock()
	defer w.mutex.Unlock()
	read := w.versions[id]
	if now := time.Now(); !w.looked.After(read.firstRead) || now.Sub(w.looked) > trust {
		if err := w.admitted(ctx); err != nil {
			return read, err
		}
		w.looked = now
	}
	return read, nil
}

func (w *Writer) note(id identity, uid types.UID, resourceVersion string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.versions[id].resourceVersion != resourceVersion {
		w.versions[id] = version{uid, resourceVersion, time.Now()}
	}
}

// identify drops the namespace that a manifest may give to a kind that has none.
func (w *Writer) identify(object client.Object, key client.ObjectKey) identity {
	if namespaced, err := w.IsObjectNamespaced(object); err == nil && !namespaced {
		key.Namespace = ""
	}
	return identity{object.GetObjectKind().GroupVersionKind().GroupKind(), key}
}
