package apply

import (
	"context"
	"slices"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// recordTerminating lists the deleted objects that are still there. It looks only at those that can outlive their deletion.
func (s *synchronization) recordTerminating(ctx context.Context, deleted kubeobj.Objects) {
	mayLinger := slices.DeleteFunc(slices.Clone(deleted), func(object *unstructured.Unstructured) bool {
		return len(object.GetFinalizers()) == 0 && !ssautil.IsNamespace(object) && !ssautil.IsCRD(object) && !isPod(object)
	})
	if lingering := target.StillTerminating(ctx, s.target.Client, mayLinger.Inventory()); len(lingering) > 0 {
		s.applied.Terminating = kubeobj.MergeInventories(s.applied.Terminating, lingering)
	}
}
