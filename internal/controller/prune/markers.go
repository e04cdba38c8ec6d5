package prune

import (
	"slices"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// MarkedToStay returns the objects of a render that have a marker against a prune, and that an apply skips.
// Such a marker never reaches the live object, where a prune looks for it.
func MarkedToStay(rendered kubeobj.Objects) map[ID]bool {
	ids := idSet{}
	for _, object := range rendered {
		if kubeobj.SkippedBy(object, true) != "" && kubeobj.IsKeptFromPrune(object) {
			ids.add(object)
		}
	}
	return ids
}

// findLeft returns the stale objects that stay in the cluster with no owner, since their last render was marked so.
func (p planner) findLeft(stale []*staleObject) []*staleObject {
	if p.Run.Applied {
		return nil // the apply has taken them out of the inventory
	}
	marked := p.snapshot.MarkedToStay()
	return slices.DeleteFunc(slices.Clone(stale), func(object *staleObject) bool {
		return !marked[object.ID] || object.State == api.DeletionMoving
	})
}

func without(objects, unwanted []*staleObject) []*staleObject {
	return slices.DeleteFunc(slices.Clone(objects), func(object *staleObject) bool { return slices.Contains(unwanted, object) })
}
