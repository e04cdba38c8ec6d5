package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// holdManager owns the annotation that keeps Flux from pruning an object whose deletion is held. With a
// field manager of its own, the annotation can be taken back without touching one that Git or a person has set.
const holdManager = "sluice-hold"

func isMarkedHeld(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == holdManager })
}

func (s *synchronization) owns(live *unstructured.Unstructured) bool {
	return ownerOf(live) == s.kustomization.Namespace+"/"+s.kustomization.Spec.OwnerName(s.kustomization.Name)
}

// updateMarks marks the stale objects that are held, unmarks those that may be deleted, and relabels those that are handed over.
// Each of stale becomes what the API server then has.
func (s *synchronization) updateMarks(ctx context.Context, stale kubeobj.Objects, entries map[*unstructured.Unstructured]kustomizev1.ResourceRef) error {
	held := sets.New(s.clearance.Hold...)
	cleared := sets.New(s.clearance.Delete...)
	for _, live := range stale {
		if !s.owns(live) {
			continue
		}
		var err error
		switch id := entries[live].ID; {
		case held.Has(id) && !ssautil.AnyInMetadata(live, s.deleteOptions().Exclusions):
			err = s.setHeld(ctx, live, true)
		case cleared.Has(id) && isMarkedHeld(live):
			err = s.setHeld(ctx, live, false)
		case s.clearance.HandOver[id] != "":
			err = s.handOver(ctx, live, s.clearance.HandOver[id])
		}
		// A tenant who may not patch an object can still have it held or deleted by Sluice.
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return fmt.Errorf("marking %s: %w", kubeobj.NameOf(live), err)
		}
	}
	return nil
}

// releaseRendered unmarks the objects that were held, and are now rendered again, here or after a move.
func (s *synchronization) releaseRendered(ctx context.Context) (err error) {
	s.client.held.Range(func(_, value any) bool {
		live, _ := value.(*unstructured.Unstructured)
		err = s.setHeld(ctx, live, false)
		return err == nil
	})
	return err
}

func (s *synchronization) setHeld(ctx context.Context, live *unstructured.Unstructured, held bool) error {
	mark := &unstructured.Unstructured{}
	mark.SetGroupVersionKind(live.GroupVersionKind())
	mark.SetNamespace(live.GetNamespace())
	mark.SetName(live.GetName())
	mark.SetUID(live.GetUID()) // so that an object that has gone is not created
	if held {
		mark.SetAnnotations(map[string]string{pruneKey: kustomizev1.DisabledValue})
	}
	encoded, err := mark.MarshalJSON()
	if err != nil {
		return err
	}
	return s.client.Writer.Patch(ctx, live, client.RawPatch(types.ApplyPatchType, encoded), client.FieldOwner(holdManager), client.ForceOwnership)
}

// handOver writes another Kustomization's namespace/name into the object's owner labels.
func (s *synchronization) handOver(ctx context.Context, live *unstructured.Unstructured, owner string) error {
	if isMarkedHeld(live) {
		if err := s.setHeld(ctx, live, false); err != nil {
			return err
		}
	}
	before := live.DeepCopy()
	namespace, name, _ := strings.Cut(owner, "/")
	kubeobj.SetOwnerLabels(live, namespace, name)
	return s.client.Writer.Patch(ctx, live, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(fieldManager))
}
