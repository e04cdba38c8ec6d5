package kustomization

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages"
)

func (c *Controller) planPrune(ctx context.Context, k *api.Kustomization, run *controller.Run, render *prune.Render, sourceRevision string) (prune.Plan, error) {
	applied, _, err := controller.Payload(ctx, run, stages.AppliedSlot)
	if err != nil {
		return prune.Plan{}, err
	}
	cluster := c.snapshots.take(ctx, k, run)
	plan := prune.NewPlan(cluster, prune.Request{
		Self:   k,
		Render: render,
		Run: prune.Run{
			ID: run.ID(), Started: run.First().Time, Cause: causeOf(k, run),
			Applied: hasApplied(run), Rollback: run.IsRollback(), NotReplaced: applied.NotReplaced,
			Objects: stages.ObjectsSlot.Digest(run.Payloads()), Salt: rand.Text(),
		},
		SourceRevision: sourceRevision,
		Policy:         c.env.Options.Guard,
		Now:            time.Now(),
	})
	if cluster.err != nil {
		return prune.Plan{}, cluster.err
	}
	return plan, nil
}

// causeOf names the change that the run brings.
func causeOf(k *api.Kustomization, run *controller.Run) string {
	switch first := run.First(); {
	case run.Owner.Deleting:
		return "the deletion of the Kustomization"
	case run.IsRollback():
		return prune.RollbackCause + first.Reuses
	case first.Revision != k.Status.LastAppliedRevision, run.Trigger() == decision.SourceChanged: // the status is new once the run has ended
		return "revision " + first.Revision
	case k.Generation != k.Status.ObservedGeneration, run.Trigger() == decision.SpecChanged:
		return "a change of the spec"
	}
	return "a change of variables or remote bases"
}

// observePruning plans again for a run that has applied, and says whether another run has more to do.
// The plan is nil if the log has lost the render.
func (c *Controller) observePruning(ctx context.Context, k *api.Kustomization, run *controller.Run, sourceRevision string) (*prune.Plan, *decision.Followup, error) {
	render, err := c.snapshots.summaries.last(ctx, k)
	if render == nil {
		return nil, &decision.Followup{}, err
	}
	plan, err := c.planPrune(ctx, k, run, render, sourceRevision)
	if err != nil {
		return nil, nil, err
	}
	next := &decision.Followup{}
	next.Trigger, err = c.unfinishedBusiness(ctx, run, plan)
	if plan.Peers.IsUnderWay() {
		next.After = controller.PollAfter(run.Last().Time)
	}
	return &plan, next, err
}

// unfinishedBusiness finds deletions that have become due since the run, and objects that have changed hands.
func (c *Controller) unfinishedBusiness(ctx context.Context, run *controller.Run, plan prune.Plan) (decision.Trigger, error) {
	cleared, hasClearance, clearanceErr := controller.Payload(ctx, run, stages.ClearanceSlot)
	applied, _, appliedErr := controller.Payload(ctx, run, stages.AppliedSlot)
	if err := errors.Join(clearanceErr, appliedErr); err != nil {
		return "", err
	}
	switch {
	case !hasClearance:
	case !cleared.Deletes(plan.Delete), !containsAll(cleared.Replace, plan.Replace):
		return decision.DeletionsDue, nil
	case !containsAll(cleared.Hold, plan.Hold):
		return decision.DeletionsHeld, nil
	case !cleared.HandsOver(plan.HandOver, plan.ToRelease):
		return decision.Handover, nil
	}
	rivals := plan.Contested.ByObject()
	for id, owner := range applied.Yielded {
		if !slices.Contains(rivals[id], owner) { // the run left the object to a Kustomization that no longer wants it
			return decision.Handover, nil
		}
	}
	for _, group := range plan.Deletions.In(api.DeletionMoving) {
		if taken, err := c.wasTakenOver(ctx, run, group); taken || err != nil {
			return decision.Handover, err
		}
	}
	return "", nil
}

func containsAll(ids, wanted []string) bool { return sets.New(ids...).HasAll(wanted...) }

// wasTakenOver reports whether the new owner has written an object of the group since the run was admitted.
func (c *Controller) wasTakenOver(ctx context.Context, run *controller.Run, group api.DeletionGroup) (bool, error) {
	if prune.IsRelease(group.To) {
		return false, nil // the plan tells, by ToRelease
	}
	entry, err := c.env.Engine.Log.Last(ctx, c.env.RunKeyOf(ctx, refTo(controller.ParseKey(group.To))), string(stages.Apply))
	if admitted, _ := run.Events.Stage(string(stages.Gate)); err != nil || entry.Sequence < admitted.Sequence {
		return false, err
	}
	applied, _, err := controller.Payload(ctx, c.env.RunOf(entry), stages.AppliedSlot)
	return slices.ContainsFunc(applied.Actions, func(action stages.ObjectAction) bool {
		return action.Action == ssa.ConfiguredAction.String() && slices.Contains(group.Objects, action.Object)
	}), err
}

// markPruning shows the objects that are not deleted yet, and those that others render too.
func markPruning(ctx context.Context, k *api.Kustomization, run *controller.Run, plan prune.Plan) {
	k.Status.Deletions = plan.Deletions
	markContested(ctx, k, run, plan.Contested.ByRival())
	reconciler.MarkHeld(ctx, controller.ApplierOf(k), run, "")
}

func markContested(ctx context.Context, k *api.Kustomization, run *controller.Run, byRival map[string][]string) {
	status := &k.Status
	status.Rivals = slices.Sorted(maps.Keys(byRival))
	status.Warnings = slices.DeleteFunc(status.Warnings, isContestedWarning)
	if len(byRival) == 0 {
		return
	}
	var sentences []string
	for _, rival := range status.Rivals {
		sentences = append(sentences, fmt.Sprintf("%s also renders %s", rival, strings.Join(byRival[rival], ", ")))
	}
	more := status.MoreWarnings
	reconciler.SetWarnings(&status.RunStatus, slices.Insert(status.Warnings, 0, api.Warning{
		Code:    string(stages.ObjectContested),
		Message: controller.Clip(run.Redact(ctx, strings.Join(sentences, "; "))),
		Fix:     "render each object once; until then, only the Kustomization in its labels applies it",
	}))
	status.MoreWarnings += more
}

func isContestedWarning(warning api.Warning) bool {
	return warning.Code == string(stages.ObjectContested)
}
