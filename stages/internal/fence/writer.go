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
	// recheckInterval is how long one check of the Kustomization covers writes. It is far below a job's lease.
	recheckInterval = time.Second
	// maxConditionalApplies bounds the race with a controller that writes to an object all the time.
	maxConditionalApplies = 5
	// absentVersion is the resourceVersion sent for an object that does not exist. An apply that creates the object
	// ignores it. If the object exists by then, the apply is refused, since no object has this version.
	absentVersion = "1"
)

// Writer is a client for a worker that may stall at any point, and resume after a newer run has written.
//
// Each write is conditional on a version of its object. Between the read of that version and the write, Writer
// checks that the Kustomization still admits the run. So a newer run can only have been admitted after the read,
// and if it has changed the object, the API server refuses this write.
type Writer struct {
	client.Client
	// checkAdmitted returns an error once another run may write.
	checkAdmitted func(context.Context) error

	mutex     sync.Mutex
	versions  map[identity]version
	checkedAt time.Time
	// readErrors has the error of each object whose last read failed.
	readErrors sync.Map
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

// Get records the version that it reads.
func (w *Writer) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	id := w.identify(object, key)
	err := w.Client.Get(ctx, key, object, options...)
	w.readErrors.Delete(id)
	switch {
	case err == nil:
		w.recordVersion(id, object.GetUID(), object.GetResourceVersion())
	case apierrors.IsNotFound(err):
		w.recordVersion(id, "", absentVersion)
	case !apierrors.IsForbidden(err) && !apimeta.IsNoMatchError(err):
		w.readErrors.Store(id, err)
	}
	return err
}

// Saw records the version of an object that was read through another client.
func (w *Writer) Saw(object client.Object) {
	w.recordVersion(w.identify(object, client.ObjectKeyFromObject(object)), object.GetUID(), object.GetResourceVersion())
}

// SawAbsent records that an object was found not to exist, by other means than [Writer.Get].
func (w *Writer) SawAbsent(object client.Object) {
	w.recordVersion(w.identify(object, client.ObjectKeyFromObject(object)), "", absentVersion)
}

// Update relies on the version in object.
func (w *Writer) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	if _, err := w.permit(ctx, object); err != nil {
		return err
	}
	return w.Client.Update(ctx, object, options...)
}

// Delete removes only the version that the caller has read: since then, the object may have been recreated, or
// taken over by another Kustomization.
func (w *Writer) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	if _, err := w.permit(ctx, object); err != nil {
		return err
	}
	judged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return w.Client.Delete(ctx, object, append(options, judged)...)
}

// Patch makes an apply conditional. Other patches only tidy up metadata.
func (w *Writer) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	// ssa treats an object that it could not read as absent, and would overwrite an object that it must skip.
	failed, _ := w.readErrors.Load(w.identify(object, client.ObjectKeyFromObject(object)))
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
	for range maxConditionalApplies {
		read, err := w.permit(ctx, object)
		if err != nil {
			return true, err
		}
		object.SetUID(read.uid)
		object.SetResourceVersion(read.resourceVersion)
		err = w.Client.Patch(ctx, object, patch, options...)
		if !apierrors.IsConflict(err) {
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

// permit checks the fence, and returns the version that a write to object may replace. One check covers all
// objects that were read before it.
func (w *Writer) permit(ctx context.Context, object client.Object) (version, error) {
	id := w.identify(object, client.ObjectKeyFromObject(object))
	w.mutex.Lock()
	defer w.mutex.Unlock()
	read := w.versions[id]
	if now := time.Now(); !w.checkedAt.After(read.firstRead) || now.Sub(w.checkedAt) > recheckInterval {
		if err := w.checkAdmitted(ctx); err != nil {
			return read, err
		}
		w.checkedAt = now
	}
	return read, nil
}

func (w *Writer) recordVersion(id identity, uid types.UID, resourceVersion string) {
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
