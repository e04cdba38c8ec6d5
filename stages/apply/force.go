package apply

// ssa deletes an object under force whenever the dry run of its update is invalid. This file has the two
// reasons to keep the object all the same: its new form is invalid too, or its deletion needs approval.

import (
	"context"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// forceRules say what force may do in one run.
type forceRules struct {
	// always is spec.force.
	always bool
	// approved lists the guarded objects that may be replaced. approvedAll allows all.
	approved    []string
	approvedAll bool
}

func (f *forceRules) applyTo(desired, live *unstructured.Unstructured) bool {
	marked := map[string]string{forceKey: kustomizev1.EnabledValue}
	return f.always || ssautil.AnyInMetadata(desired, marked) || ssautil.AnyInMetadata(live, marked)
}

// hold reports whether an object takes data or other objects with it, and may not be replaced yet.
func (f *forceRules) hold(live *unstructured.Unstructured) bool {
	kind := live.GroupVersionKind().GroupKind()
	guarded := kubeobj.HoldsData(kind) || kubeobj.ManagesObjects(kind)
	return guarded && !f.approvedAll && !slices.Contains(f.approved, entryOf(live).ID)
}

// notCreatableError is the refusal of an object's new form, for which force must not delete the old one.
type notCreatableError struct{ error }

// judgeForce follows a refused dry run of desired, and decides what ssa's Delete of that object will do. If the object
// is held, it reports true, and desired becomes the live object. To ssa it then looks unchanged, so ssa goes on with the others.
func (c *recordingClient) judgeForce(ctx context.Context, desired *unstructured.Unstructured) (held bool) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(desired.GroupVersionKind())
	if c.Get(ctx, client.ObjectKeyFromObject(desired), live) != nil || !c.force.applyTo(desired, live) {
		return false
	}
	if err := c.Create(ctx, desired.DeepCopy(), client.DryRunAll, client.FieldOwner(fieldManager)); !onlyLiveObjectIsInTheWay(err) {
		refusal := ssaerrors.NewDryRunErr(&objectError{error: err, object: kubeobj.NameOf(desired)}, desired)
		c.forceVerdicts.Store(live.GetUID(), notCreatableError{refusal})
		return false
	}
	if !c.force.hold(live) {
		c.forceVerdicts.Store(live.GetUID(), nil)
		return false
	}
	c.keptLive.Store(entryOf(live).ID, live.DeepCopy())
	desired.Object = live.Object
	return true
}

// onlyLiveObjectIsInTheWay reports whether a create that was refused with err would pass once the live object has gone.
// The API server looks for the name last. It has no error types for the quota and the addresses that the live object uses.
func onlyLiveObjectIsInTheWay(err error) bool {
	if err == nil || apierrors.IsAlreadyExists(err) {
		return true
	}
	return strings.Contains(err.Error(), "exceeded quota") || strings.Contains(err.Error(), "already allocated")
}

// Delete deletes for force only what judgeForce has allowed.
func (c *recordingClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	live, isUnstructured := object.(*unstructured.Unstructured)
	if c.force == nil || !isUnstructured {
		return c.Writer.Delete(ctx, object, options...)
	}
	verdict, judged := c.forceVerdicts.Load(live.GetUID())
	if refusal, refused := verdict.(notCreatableError); refused {
		return refusal
	}
	if !judged {
		return fmt.Errorf("%s could not be read, so force leaves it", kubeobj.NameOf(live))
	}
	err := c.Writer.Delete(ctx, object, options...)
	if err == nil {
		c.forced.Store(kubeobj.NameOf(live), nil)
	}
	return err
}

// recordForced says which objects force has deleted. Those that no later write has created again stay deleted.
func (s *synchronization) recordForced() {
	var names []string
	s.client.forced.Range(func(name, _ any) bool {
		names = append(names, fmt.Sprint(name))
		return true
	})
	slices.Sort(names)
	for _, name := range names {
		s.notes = append(s.notes, "force deleted "+name+", to create it again")
		if !slices.ContainsFunc(s.applied.Actions, func(done stages.ObjectAction) bool { return done.Object == name }) {
			s.recordAction(name, ssa.DeletedAction)
		}
	}
}

// markKept keeps Flux from replacing the objects that are held. It skips an object that has this annotation.
func (s *synchronization) markKept(ctx context.Context) (err error) {
	s.client.keptLive.Range(func(_, value any) bool {
		live, _ := value.(*unstructured.Unstructured)
		if _, marked := s.client.held.LoadAndDelete(live.GetUID()); !marked || !holdmark.Has(live, reconcileKey) {
			err = holdmark.Set(ctx, s.client.Writer, live, reconcileKey, kustomizev1.DisabledValue)
		}
		return err == nil
	})
	return err
}
