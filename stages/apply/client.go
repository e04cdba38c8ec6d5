package apply

import (
	"context"
	"fmt"
	"sync"

	"github.com/fluxcd/pkg/ssa"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/internal/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// recordingClient is the client that ssa uses. It records what ssa does not report: the UID of each applied
// object, the object that caused an error, and the writes before that error.
type recordingClient struct {
	*fence.Writer
	seen sync.Map // of types.UID
	// written needs no lock, since ssa runs only its dry runs concurrently.
	written []stages.ObjectAction
	// held has the objects that were read with the mark of a held deletion, by UID.
	held sync.Map

	// keepLive reports whether an object must stay as it is, though force would replace it. Desired is nil once force
	// has decided to. It is set only while objects are applied.
	keepLive func(desired, live *unstructured.Unstructured) bool
	// keptLive has the inventory ids of those objects.
	keptLive sync.Map
}

// touched reports whether ssa has read or written the object with this UID.
func (c *recordingClient) touched(uid types.UID) bool {
	_, seen := c.seen.Load(uid)
	return seen
}

func (c *recordingClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := c.Writer.Get(ctx, key, object, options...)
	if err == nil {
		c.seen.Store(object.GetUID(), nil)
		if live, ok := object.(*unstructured.Unstructured); ok && holdmark.IsSet(live) {
			c.held.Store(live.GetUID(), live.DeepCopy())
		}
	}
	return err
}

func (c *recordingClient) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	name := kubeobj.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
	dryRun := len(new(client.PatchOptions).ApplyOptions(options).DryRun) > 0
	if err := c.Writer.Patch(ctx, object, patch, options...); err != nil {
		if dryRun && ssaerrors.IsImmutableError(err) && c.answerWithLive(ctx, object) {
			return nil
		}
		return &objectError{error: err, object: name}
	}
	_, existed := c.seen.LoadOrStore(object.GetUID(), nil)
	if patch.Type() == types.ApplyPatchType && !dryRun {
		action := ssa.CreatedAction
		if existed {
			action = ssa.ConfiguredAction
		}
		name = kubeobj.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
		c.written = append(c.written, stages.ObjectAction{Object: name, Action: action.String()})
	}
	return nil
}

// answerWithLive makes the live object the result of a refused dry run, if that object must be kept.
// To ssa the object then looks unchanged, so ssa does not delete it, and goes on with the others.
func (c *recordingClient) answerWithLive(ctx context.Context, object client.Object) bool {
	desired, ok := object.(*unstructured.Unstructured)
	if !ok {
		return false
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(desired.GroupVersionKind())
	if c.Get(ctx, client.ObjectKeyFromObject(desired), live) != nil || !c.keepLive(desired, live) {
		return false
	}
	c.keptLive.Store(entryOf(live).ID, nil)
	desired.Object = live.Object
	return true
}

// Delete refuses to delete for force what answerWithLive could not read in time.
func (c *recordingClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	if live, ok := object.(*unstructured.Unstructured); ok && c.keepLive != nil && c.keepLive(nil, live) {
		return fmt.Errorf("force may not delete %s without approval", kubeobj.NameOf(live))
	}
	return c.Writer.Delete(ctx, object, options...)
}

// objectError is the error of a write to one object.
type objectError struct {
	error
	object string
}

func (e *objectError) Unwrap() error { return e.error }
