package apply

import (
	"context"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

func entryOf(object *unstructured.Unstructured) kustomizev1.ResourceRef {
	return kubeobj.Objects{object}.Inventory()[0]
}

// ownerOf returns the namespace/name in an object's owner labels.
func ownerOf(live *unstructured.Unstructured) string {
	labels := live.GetLabels()
	group := kustomizev1.GroupVersion.Group
	return labels[group+"/namespace"] + "/" + labels[group+"/name"]
}

// yieldToOwner skips an object that another Kustomization owns and still renders. It returns the live object in
// that case, and otherwise nil.
func (s *synchronization) yieldToOwner(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if s.repairing {
		return s.yieldInRepair(ctx, object)
	}
	if len(s.clearance.Rivals) == 0 {
		return nil, nil
	}
	unscoped := object.DeepCopy()
	unscoped.SetNamespace("")
	rivals := slices.Concat(s.clearance.Rivals[entryOf(object).ID], s.clearance.Rivals[entryOf(unscoped).ID])
	if len(rivals) == 0 {
		return nil, nil
	}
	live, err := target.Find(ctx, s.target.Client, entryOf(object))
	if live == nil || !slices.Contains(rivals, ownerOf(live)) {
		return nil, err
	}
	if s.applied.Yielded == nil {
		s.applied.Yielded = map[string]string{}
	}
	s.applied.Yielded[entryOf(live).ID] = ownerOf(live)
	s.skip(live, ownerOf(live)+" owns it, and renders it too")
	return live, nil
}

// splitByClearance returns the stale objects that the controller has cleared for deletion, and the entries of
// those that must wait. An object that no prune would ever delete is in neither.
func (s *synchronization) splitByClearance(stale kubeobj.Objects, entries map[*unstructured.Unstructured]kustomizev1.ResourceRef) (cleared kubeobj.Objects, kept []kustomizev1.ResourceRef) {
	allowed := map[string]bool{}
	for _, id := range s.clearance.Delete {
		allowed[id] = true
	}
	for _, live := range stale {
		if allowed[entries[live].ID] {
			cleared = append(cleared, live)
			continue
		}
		s.recordAction(kubeobj.NameOf(live), ssa.SkippedAction)
		ours := s.owns(live)
		isMarked := kubeobj.IsKeptFromPrune(live) && !holdmark.IsSet(live)
		exempt := isMarked || slices.Contains(s.clearance.Leave, entries[live].ID)
		if ours && !s.deleting && !exempt {
			kept = append(kept, entries[live])
		}
	}
	if len(kept) > 0 {
		s.notes = append(s.notes, fmt.Sprintf("%s not deleted yet", phrase.Count(len(kept), "object is", "objects are")))
	}
	return cleared, kept
}
