package apply

import (
	"context"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// creations saves the reads of objects that are unlikely to exist. ssa reads each object and then makes its dry run,
// but the dry run alone tells that an object is absent. So it is sent in place of the read, and answers both.
type creations struct {
	// expected has the objects that have not been read yet, and dryRuns the results that ssa has yet to ask for. Both are by [objectKey].
	expected sync.Map
	dryRuns  sync.Map
	// refuted is set once an object exists or is refused. Others probably are too, and each would cost a second dry run.
	refuted atomic.Bool
}

type objectKey struct {
	kind schema.GroupVersionKind
	name client.ObjectKey
}

func keyOf(object client.Object) objectKey {
	return objectKey{kind: object.GetObjectKind().GroupVersionKind(), name: client.ObjectKeyFromObject(object)}
}

// expect takes the very objects that ssa is given, since ssa edits some before it reads them.
func (c *creations) expect(objects kubeobj.Objects) {
	for _, object := range objects {
		if mayBeSkipped(object) {
			continue
		}
		if _, isDuplicate := c.expected.LoadOrStore(keyOf(object), object); isDuplicate {
			c.refuted.Store(true)
		}
	}
}

// mayBeSkipped reports whether an object steers its own apply, and so may be due no dry run.
func mayBeSkipped(object *unstructured.Unstructured) bool {
	for _, metadata := range []map[string]string{object.GetAnnotations(), object.GetLabels()} {
		if metadata[reconcileKey] != "" || metadata[ssaKey] != "" {
			return true
		}
	}
	return false
}

// confirmAbsent returns the error of a read that finds nothing if a dry run would create the object, and else nil.
func (c *creations) confirmAbsent(ctx context.Context, writer *fence.Writer, key objectKey) error {
	entry, _ := c.expected.LoadAndDelete(key)
	desired, isExpected := entry.(*unstructured.Unstructured)
	if !isExpected || c.refuted.Load() {
		return nil
	}
	result := desired.DeepCopy()
	err := writer.Patch(ctx, result, client.Apply, client.DryRunAll, client.ForceOwnership, client.FieldOwner(fieldManager)) //nolint:staticcheck // as ssa sends it
	wouldCreate := err == nil && result.GetResourceVersion() == ""
	if !wouldCreate {
		c.refuted.Store(true)
		return nil
	}
	writer.SawAbsent(desired)
	c.dryRuns.Store(key, result)
	return apierrors.NewNotFound(schema.GroupResource{Group: key.kind.Group, Resource: key.kind.Kind}, key.name.Name)
}

// takeDryRun makes object the result of its dry run, and reports whether confirmAbsent had made one.
func (c *creations) takeDryRun(object client.Object) bool {
	desired, isUnstructured := object.(*unstructured.Unstructured)
	entry, _ := c.dryRuns.LoadAndDelete(keyOf(object))
	result, found := entry.(*unstructured.Unstructured)
	if !found || !isUnstructured {
		return false
	}
	desired.Object = result.Object
	return true
}
