package apply

import (
	"context"
	"errors"
	"sync"

	"github.com/fluxcd/pkg/ssa"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/fence"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

var errNoNamespace = errors.New("namespace not specified: set metadata.namespace, or spec.targetNamespace in the Kustomization")

// recordingClient is the client that ssa uses. It records what ssa does not report: the UID of each applied
// object, the object that caused an error, and the writes before that error.
type recordingClient struct {
	*fence.Writer
	seen sync.Map // of types.UID
	// written needs no lock, since ssa runs only its dry runs concurrently.
	written   []stages.ObjectAction
	edits     editRecorder
	creations creations
	// held has the objects that were read with the mark of a held deletion, by UID.
	held sync.Map

	// force is set only while objects are applied.
	force *forceRules
	// forceVerdicts has, by UID, nil for an object that force may delete, and else a [notCreatableError].
	forceVerdicts sync.Map
	// keptLive has the objects that force would replace, and that are held, by inventory id.
	keptLive sync.Map
	// forced has the names of the objects that force has deleted.
	forced sync.Map
}

// touched reports whether ssa has read or written the object with this UID.
func (c *recordingClient) touched(uid types.UID) bool {
	_, seen := c.seen.Load(uid)
	return seen
}

func (c *recordingClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if err := c.creations.confirmAbsent(ctx, c.Writer, objectKey{kind: object.GetObjectKind().GroupVersionKind(), name: key}); err != nil {
		return err
	}
	err := c.Writer.Get(ctx, key, object, options...)
	if err == nil {
		c.seen.Store(object.GetUID(), nil)
		live, isWhole := object.(*unstructured.Unstructured)
		if isWhole {
			c.edits.noteRead(live)
		}
		if isWhole && holdmark.IsSet(live) {
			c.held.Store(live.GetUID(), live.DeepCopy())
			if c.force != nil && holdmark.Has(live, reconcileKey) { // the mark is for Flux, and must not make ssa skip the object
				unstructured.RemoveNestedField(live.Object, "metadata", "annotations", reconcileKey)
			}
		}
	}
	return err
}

func (c *recordingClient) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	name := kubeobj.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
	dryRun := len(new(client.PatchOptions).ApplyOptions(options).DryRun) > 0
	if dryRun && c.creations.takeDryRun(object) {
		return nil
	}
	if err := c.Writer.Patch(ctx, object, patch, options...); err != nil {
		desired, isUnstructured := object.(*unstructured.Unstructured)
		mayForce := c.force != nil && dryRun && isUnstructured && ssaerrors.IsImmutableError(err)
		if mayForce && c.judgeForce(ctx, desired) {
			return nil
		}
		if needsNamespace, _ := c.IsObjectNamespaced(object); needsNamespace && object.GetNamespace() == "" {
			err = errNoNamespace
		}
		return &objectError{error: err, object: name}
	}
	_, existed := c.seen.LoadOrStore(object.GetUID(), nil)
	result, isWhole := object.(*unstructured.Unstructured)
	if isWhole && dryRun {
		c.edits.noteDryRun(result)
	}
	if patch.Type() == types.ApplyPatchType && !dryRun {
		if isWhole {
			c.edits.noteWrite(result)
		}
		action := ssa.CreatedAction
		if existed {
			action = ssa.ConfiguredAction
		}
		name = kubeobj.ObjectName(object.GetObjectKind().GroupVersionKind().Kind, object.GetNamespace(), object.GetName())
		c.written = append(c.written, stages.ObjectAction{Object: name, Action: action.String()})
	}
	return nil
}

// objectError is the error of a write to one object.
type objectError struct {
	error
	object string
}

func (e *objectError) Unwrap() error { return e.error }
