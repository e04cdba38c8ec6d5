package apply

import (
	"context"
	"sync"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// witness is the client that ssa works through. It adds what ssa does not offer:
// the identity of what was applied, the object behind an error, and what was written before it.
type witness struct {
	*fence.Writer
	seen sync.Map // of types.UID
	// written needs no lock, since ssa makes only its dry runs side by side.
	written []stages.ObjectAction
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
	name := kubeobj.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
	if err := w.Writer.Patch(ctx, object, patch, options...); err != nil {
		return &objectError{error: err, object: name}
	}
	_, existed := w.seen.LoadOrStore(object.GetUID(), nil)
	if patch.Type() == types.ApplyPatchType && len(new(client.PatchOptions).ApplyOptions(options).DryRun) == 0 {
		action := ssa.CreatedAction
		if existed {
			action = ssa.ConfiguredAction
		}
		name = kubeobj.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
		w.written = append(w.written, stages.ObjectAction{Object: name, Action: action.String()})
	}
	return nil
}

// objectError is the error of a write to one object.
type objectError struct {
	error
	object string
}

func (e *objectError) Unwrap() error { return e.error }
