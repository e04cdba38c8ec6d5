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

// prune deletes the objects of stale, dependents first. The entries that it
// could not settle remain, for the next run to try again.
func (s *synchronization) prune(ctx context.Context, stale []kustomizev1.ResourceRef) (deleted kubeobj.Objects, remaining []kustomizev1.ResourceRef, err error) {
	if len(stale) == 0 {
		return nil, nil, nil
	}
	reader, err := s.target.Rediscover()
	if err != nil {
		return nil, stale, err
	}
	var doomed kubeobj.Objects
	var failures []error
	entries := map[*unstructured.Unstructured]kustomizev1.ResourceRef{}
	for _, entry := range stale {
		switch live, err := target.Find(ctx, reader, entry); {
		case s.mayAbandon(err):
			s.applied.Abandoned = append(s.applied.Abandoned, kubeobj.InventoryNames([]kustomizev1.ResourceRef{entry})...)
		case err != nil:
			remaining, failures = append(remaining, entry), append(failures, fmt.Errorf("inventory entry %s: %w", entry.ID, err))
		case live == nil:
		case s.witness.touched(live.GetUID()):
			// This run applied it under another name: a second API group, or a
			// namespace on a kind that has none.
		case entryOf(live).ID != entry.ID && slices.ContainsFunc(stale, func(other kustomizev1.ResourceRef) bool { return other.ID == entryOf(live).ID }):
			// The inventory also has it under its real name, by which it was judged.
		default:
			s.witness.Saw(live) // so that one look at the fence serves all deletes
			doomed, entries[live] = append(doomed, live), entry
		}
	}
	doomed, kept := s.withClearance(s.withoutVital(doomed), entries)
	remaining = append(remaining, kept...)
	sort.Sort(sort.Reverse(ssa.SortableUnstructureds(doomed)))
	for _, live := range doomed {
		action, err := s.delete(ctx, live)
		if s.mayAbandon(err) && s.lacksRightToDelete(ctx, live) {
			s.applied.Abandoned = append(s.applied.Abandoned, kubeobj.NameOf(live))
			continue
		}
		if errors.Is(err, stages.ErrSuperseded) {
			return nil, stale, err
		}
		if err != nil {
			remaining, failures = append(remaining, entries[live]), append(failures, err)
			continue
		}
		s.note(kubeobj.NameOf(live), action)
		if action == ssa.DeletedAction {
			deleted = append(deleted, live)
		}
	}
	return deleted, remaining, errors.Join(failures...)
}

// delete has ssa read and judge the object again whenever a precondition fails.
func (s *synchronization) delete(ctx context.Context, live *unstructured.Unstructured) (ssa.Action, error) {
	var change *ssa.ChangeSetEntry
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		change, err = s.manager.Delete(ctx, live, s.deleteOptions())
		return err
	})
	if apierrors.IsNotFound(err) {
		return ssa.DeletedAction, nil
	}
	return change.Action, err
}

// awaitTermination gives up at spec.timeout without failing, as Flux does: the
// deletes stand, and a stuck finalizer should not hold the Kustomization too.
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
