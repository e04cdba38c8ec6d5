package apply

import (
	"context"
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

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
		case held.Has(id) && !kubeobj.IsKeptFromPrune(live):
			err = holdmark.Set(ctx, s.client.Writer, live, pruneKey, kustomizev1.DisabledValue)
		case cleared.Has(id) && holdmark.IsSet(live):
			err = holdmark.Remove(ctx, s.client.Writer, live)
		case s.clearance.ToRelease[id] != "":
			err = s.leaveToRelease(ctx, live, s.clearance.ToRelease[id])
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
		if _, replaced := s.client.forced.Load(kubeobj.NameOf(live)); !replaced {
			err = holdmark.Remove(ctx, s.client.Writer, live)
		}
		return err == nil
	})
	return err
}

// handOver writes another Kustomization's namespace/name into the object's owner labels.
func (s *synchronization) handOver(ctx context.Context, live *unstructured.Unstructured, owner string) error {
	if holdmark.IsSet(live) {
		if err := holdmark.Remove(ctx, s.client.Writer, live); err != nil {
			return err
		}
	}
	before := live.DeepCopy()
	namespace, name, _ := strings.Cut(owner, "/")
	kubeobj.SetOwnerLabels(live, namespace, name)
	return s.client.Writer.Patch(ctx, live, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(fieldManager))
}
