package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// prune deletes the objects of stale, dependents first. It returns the entries that it could not delete in
// remaining, for the next run to retry.
func (s *synchronization) prune(ctx context.Context, stale []kustomizev1.ResourceRef) (deleted kubeobj.Objects, remaining []kustomizev1.ResourceRef, err error) {
	if len(stale) == 0 {
		return nil, nil, nil
	}
	reader, err := s.target.Rediscover()
	if err != nil {
		return nil, stale, err
	}
	var candidates kubeobj.Objects
	var failures []error
	entries := map[*unstructured.Unstructured]kustomizev1.ResourceRef{}
	for _, entry := range stale {
		switch live, err := target.Find(ctx, reader, entry); {
		case s.mayAbandon(err):
			s.applied.Abandoned = append(s.applied.Abandoned, kubeobj.InventoryNames([]kustomizev1.ResourceRef{entry})...)
		case err != nil:
			remaining = append(remaining, entry)
			failures = append(failures, fmt.Errorf("inventory entry %s: %w", entry.ID, err))
		case live == nil:
		case s.client.touched(live.GetUID()):
			// This run applied it under another name: a second API group, or a
			// namespace on a kind that has none.
		case entryOf(live).ID != entry.ID && slices.ContainsFunc(stale, func(other kustomizev1.ResourceRef) bool { return other.ID == entryOf(live).ID }):
			// The inventory also lists the object under its real name, and that entry decides.
		default:
			s.client.Saw(live) // so that one check of the fence covers all deletes
			candidates = append(candidates, live)
			entries[live] = entry
		}
	}
	candidates = s.skipProtected(candidates)
	if err := s.updateMarks(ctx, candidates, entries); err != nil {
		return nil, stale, err
	}
	candidates, kept := s.splitByClearance(candidates, entries)
	remaining = append(remaining, kept...)
	sort.Sort(sort.Reverse(ssa.SortableUnstructureds(candidates)))
	for _, live := range candidates {
		action, err := s.delete(ctx, live)
		if s.mayAbandon(err) && s.lacksRightToDelete(ctx, live) {
			s.applied.Abandoned = append(s.applied.Abandoned, kubeobj.NameOf(live))
			continue
		}
		if errors.Is(err, stages.ErrSuperseded) {
			return nil, stale, err
		}
		if err != nil {
			remaining = append(remaining, entries[live])
			failures = append(failures, err)
			continue
		}
		s.recordAction(kubeobj.NameOf(live), action)
		if action == ssa.DeletedAction {
			deleted = append(deleted, live)
		}
	}
	return deleted, remaining, errors.Join(failures...)
}

// delete retries when a precondition fails, so that ssa reads the object and checks its labels again.
func (s *synchronization) delete(ctx context.Context, live *unstructured.Unstructured) (ssa.Action, error) {
	var change *ssa.ChangeSetEntry
	manager := ssa.NewResourceManager(pruningClient{s.client, s}, nil, ssa.Owner{Field: fieldManager, Group: kustomizev1.GroupVersion.Group})
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		change, err = manager.Delete(ctx, live, s.deleteOptions())
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return ssa.DeletedAction, nil
	case errors.Is(err, errLeftToRelease):
		return ssa.SkippedAction, nil
	}
	return change.Action, err
}

// awaitTermination stops at spec.timeout without failing, as Flux does: the deletes were accepted, and a stuck
// finalizer should not block the Kustomization's deletion too.
func (s *synchronization) awaitTermination(ctx context.Context, deleted kubeobj.Objects) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, s.kustomization.Spec.GetTimeout(), true, func(ctx context.Context) (bool, error) {
		deleted = slices.DeleteFunc(deleted, func(old *unstructured.Unstructured) bool {
			live := old.DeepCopy()
			err := s.target.Client.Get(ctx, client.ObjectKeyFromObject(old), live)
			return apierrors.IsNotFound(err) || s.mayAbandon(err) || live.GetUID() != old.GetUID()
		})
		return len(deleted) == 0, nil
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	s.notes = append(s.notes, fmt.Sprintf("%d still terminating at the timeout", len(deleted)))
	return nil
}
