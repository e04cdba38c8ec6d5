package apply

import (
	"context"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// repair applies a render that an earlier run has applied. No gate has judged it, so it neither prunes nor forces,
// and it leaves the marks of held deletions as they are.
func (s *synchronization) repair(ctx context.Context) error {
	if _, err := s.apply(ctx); err != nil {
		return s.recordFailure(meta.ReconciliationFailedReason, err)
	}
	return nil
}

// yieldInRepair skips an object that has another owner by now. The commit that does not render here may have moved it.
// It returns the live object in that case, and otherwise nil.
func (s *synchronization) yieldInRepair(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := target.Find(ctx, s.target.Client, entryOf(object))
	if live == nil || s.owns(live) {
		return nil, err
	}
	_, hasParent := kubeobj.ParentOf(live)
	_, inRelease := kubeobj.HelmReleaseOf(live)
	if !hasParent && !inRelease {
		return nil, nil
	}
	s.skip(live, "it has another owner")
	return live, nil
}
