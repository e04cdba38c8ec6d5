package controller

import (
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// quietFor is how long a run at the interval leaves a Ready Kustomization Ready.
// Most end sooner, and so never hold up or wake those that depend on it.
const quietFor = 5 * time.Second

const inProgress = "Reconciliation in progress"

func (p *pass) conditions() conditions {
	return conditions{&p.object.Status.Conditions, p.object.Generation}
}

// startsUnseen reports whether a run leaves the status alone until its gate, or for [quietFor].
// When a commit starts a run of each of many Kustomizations, the writes are most of the cost.
func (p *pass) startsUnseen(reason trigger) bool {
	return p.object.Spec.Member == nil &&
		(reason == onRevision && p.conditions().isReady() || reason == onFirstSight && len(p.object.Status.Conditions) == 0)
}

func (p *pass) showStart(plan engine.Plan, reason trigger) {
	if p.startsUnseen(reason) {
		return
	}
	if !checksHealth(p.object) {
		p.conditions().remove(meta.HealthyCondition)
	}
	if !p.deleting() {
		p.object.Status.LastAttemptedRevision = plan.Revision
	}
	if !reason.routine() || !p.conditions().isReady() {
		p.conditions().progressing(inProgress, p.activity("Building manifests", plan.Revision))
	}
}

// showProgress shows a run that is under way.
func (p *pass) showProgress() time.Duration {
	state, first := p.conditions(), p.run.First()
	reason := trigger(first.Reason)
	if quiet := time.Until(first.Time.Add(quietFor)); quiet > 0 &&
		(reason.routine() && state.isReady() || p.startsUnseen(reason) && p.object.Status.AdmittedRun != p.run.id()) {
		return quiet
	}
	if !p.deleting() {
		p.object.Status.LastAttemptedRevision = first.Revision
	}
	switch {
	case p.run.waitsFor(stages.Health):
		checking := p.activity("Running health checks", first.Revision)
		state.progressing(inProgress, checking)
		state.set(meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, checking)
	case p.run.waitsFor(stages.Gate), p.run.passed(stages.Gate):
		state.progressing(inProgress, p.activity("Detecting drift", first.Revision))
	default:
		state.progressing(inProgress, p.activity("Building manifests", first.Revision))
	}
	return 0
}

func (p *pass) activity(doing, revision string) string {
	if p.deleting() {
		return "Deleting the objects of the inventory"
	}
	return fmt.Sprintf("%s for revision %s with a timeout of %s", doing, revision, p.object.Spec.GetTimeout())
}

// showOutcome shows a run that has succeeded or failed.
func (p *pass) showOutcome() {
	state, last := conditions{&p.object.Status.Conditions, p.run.owner.Generation}, p.run.Last()
	checked := last.Stage == string(stages.Health)
	switch {
	case last.Outcome == store.Failed && checked:
		state.failed(readyReason(last), fmt.Sprintf("health check failed after %s: %s", last.Took.Round(time.Millisecond), last.Message))
		state.set(meta.HealthyCondition, metav1.ConditionFalse, readyReason(last), last.Message)
	case last.Outcome == store.Failed:
		state.failed(readyReason(last), withCause(last, p.object.Status.Warnings))
	case last.Outcome == store.Succeeded && !p.run.owner.Deleting:
		state.succeeded(readyReason(last), "Applied revision: "+last.Revision+p.reservations())
		if len(p.object.Status.Deletions.In(api.DeletionWaiting, api.DeletionDue)) > 0 { // Ready means pruned
			state.progressing(inProgress, "Waiting for other Kustomizations to render, before pruning")
		}
		if checked {
			state.set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, healthyMessage(last))
		}
		p.object.Status.ObservedGeneration = p.run.owner.Generation
	}
}

// reservations says how the cluster differs from the source, though it is Ready.
func (p *pass) reservations() (text string) {
	if p.run.rollback() != "" {
		text += ", rolled back to run " + p.run.First().Reuses
	}
	if held := countObjects(p.heldGroups()); held > 0 {
		text += ", with " + phrase.Count(held, "deletion", "deletions") + " held"
	}
	return text
}

func healthyMessage(checked store.Entry) string {
	return fmt.Sprintf("Health check passed in %s", checked.Took.Round(time.Millisecond))
}

// showObstacle returns when to look again. What the object names also wakes it.
func (p *pass) showObstacle(blocked *obstacle) time.Duration {
	self := applierOf(p.object)
	var wait time.Duration
	if interval := p.object.Spec.GetRetryInterval(); self.showObstacle(blocked) && interval > 0 {
		wait = max(interval, shortestInterval)
	}
	return sooner(wait, p.lookAgain(self, blocked))
}
