package reconciler

import (
	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/requests"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// rollbackRequests returns the request that a run with these inputs starts for, if it begins or ends a rollback.
func rollbackRequests(self controller.Applier, inputs *stages.Payloads, trigger decision.Trigger) []store.Request {
	return requests.ForLog(self.Runs.Requests, func(request api.Request) bool {
		if request.Action == api.ReleaseAction {
			return trigger == decision.RollbackEnded
		}
		return request.Action == api.RollbackAction && stages.RollbackSlot.IsSet(inputs) && !trigger.IsRoutine()
	})
}

// approvalOf returns the approval of the deletions that the status has as due, with the names of those objects.
func approvalOf(self controller.Applier) []store.Request {
	var approved []string
	for _, group := range (*self.Deletions).In(api.DeletionDue) {
		if group.Reason == api.ApprovedReason {
			approved = append(approved, group.Objects...)
		}
	}
	if len(approved) == 0 {
		return nil
	}
	approvals := requests.ForLog(self.Runs.Requests, func(request api.Request) bool { return request.Action == api.ApproveDeletionsAction })
	if len(approvals) == 0 { // the annotation is gone, and the approval lasts
		approvals = []store.Request{{Action: api.ApproveDeletionsAction}}
	}
	approvals[0].Objects = approved[:min(len(approved), api.MaxRequestObjects)]
	approvals[0].Subject = "" // a digest of names would confirm a guess at a masked one
	return approvals
}
