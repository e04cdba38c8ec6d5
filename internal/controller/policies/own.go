package policies

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages"
)

// changesWorkloads answers [policy.Carrier.ChangesWorkloads] for the object's own render. It is false if there is nothing to compare with.
func (s *Survey) changesWorkloads(ctx context.Context, self controller.Applier, render lastRender) (bool, error) {
	if s.change.IsFirst || render.isApplied || !slices.ContainsFunc(render.objects, policy.IsPolicy) {
		return false, nil
	}
	applied, err := s.env.LastFullApply(ctx, self.Key)
	if err != nil {
		return false, err
	}
	before, found, beforeErr := controller.Payload(ctx, s.env.RunOf(applied), stages.ObjectsSlot)
	after, _, afterErr := controller.Payload(ctx, render.run, stages.ObjectsSlot)
	return found && policy.WorkloadsDiffer(before, after), errors.Join(beforeErr, afterErr)
}
