package prune

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// findLeft returns the stale objects that stay in the cluster with no owner, since their last render had a marker against a prune.
// The live object lacks that marker if the apply skipped it or failed, or if a rollback has undone it.
func (p planner) findLeft(stale []*staleObject) (left []*staleObject) {
	unsettled := slices.DeleteFunc(slices.Clone(stale), func(object *staleObject) bool { return object.State == api.DeletionMoving })
	if p.Run.Applied || len(unsettled) == 0 { // an apply has taken such objects out of the inventory
		return nil
	}
	for render := range p.snapshot.EarlierRenders {
		rendered := IDsOf(render)
		marked := IDsOf(slices.DeleteFunc(render, func(object *unstructured.Unstructured) bool { return !kubeobj.IsKeptFromPrune(object) }))
		for _, object := range unsettled {
			if marked[object.ID] {
				left = append(left, object)
			}
		}
		unsettled = slices.DeleteFunc(unsettled, func(object *staleObject) bool { return rendered[object.ID] })
		if len(unsettled) == 0 {
			break
		}
	}
	return left
}

func without(objects, unwanted []*staleObject) []*staleObject {
	return slices.DeleteFunc(slices.Clone(objects), func(object *staleObject) bool { return slices.Contains(unwanted, object) })
}
