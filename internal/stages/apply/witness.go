package apply

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/stages"
	"github.com/sluice-gitops/sluice/internal/stages/internal/fence"
)

// witness is the client that ssa works through. It adds what ssa does not offer:
// the identity of what was applied, and the object behind an error.
type witness struct {
	*fence.Writer
	seen sync.Map // of types.UID
}

// touched reports whether ssa has read or written the object with this UID.
func (w *witness) touched(uid types.UID) bool {
	_, seen := w.seen.Load(uid)
	return seen
}

func (w *witness) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := w.Writer.Get(ctx, key, object, options...)
	if err == nil {
		w.seen.Store(object.GetUID(), nil)
	}
	return err
}

func (w *witness) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	name := stages.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
	if err := w.Writer.Patch(ctx, object, patch, options...); err != nil {
		return &objectError{error: err, object: name}
	}
	w.seen.Store(object.GetUID(), nil)
	return nil
}

// objectError is the error of a write to one object.
type objectError struct {
	error
	object string
}

func (e *objectError) Unwrap() error { return e.error }
