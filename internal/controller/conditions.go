package controller

import (
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// InProgress is the message of the Ready condition while a run is under way.
const InProgress = "Reconciliation in progress"

// maxConditionText is a little under what the CRDs allow.
const maxConditionText = 32000

// Object is an object whose status has conditions.
type Object interface {
	client.Object
	GetConditions() []metav1.Condition
	SetConditions([]metav1.Condition)
}

// Conditions edits an object's conditions, and keeps Ready, Reconciling and Stalled consistent.
type Conditions struct{ object conditions.Setter }

// ConditionsOf returns an editor that speaks of the object's present generation.
func ConditionsOf(object Object) Conditions { return Conditions{object} }

// ConditionsAt returns an editor that speaks of the generation which a run was for.
func ConditionsAt(object Object, generation int64) Conditions {
	return Conditions{atGeneration{object, generation}}
}

type atGeneration struct {
	Object
	generation int64
}

func (o atGeneration) GetGeneration() int64 { return o.generation }

// Set adds or replaces one condition.
func (c Conditions) Set(conditionType string, status metav1.ConditionStatus, reason, message string) {
	conditions.Set(c.object, &metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: phrase.Clip(message, maxConditionText)})
}

// Delete removes conditions.
func (c Conditions) Delete(conditionTypes ...string) {
	for _, conditionType := range conditionTypes {
		conditions.Delete(c.object, conditionType)
	}
}

// MarkProgressing sets the messages of Ready and of Reconciling.
func (c Conditions) MarkProgressing(ready, step string) {
	c.Set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, ready)
	conditions.MarkReconciling(c.object, meta.ProgressingReason, "%s", step)
}

// MarkReady is for a run that has succeeded.
func (c Conditions) MarkReady(reason, message string) {
	c.Delete(meta.StalledCondition, meta.ReconcilingCondition)
	c.Set(meta.ReadyCondition, metav1.ConditionTrue, reason, message)
}

// MarkFailed is for what will be tried again.
func (c Conditions) MarkFailed(reason, message string) {
	c.Set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	conditions.MarkReconciling(c.object, meta.ProgressingWithRetryReason, "Reconciliation will be tried again")
}

// MarkStalled is for what only a change of the spec can mend.
func (c Conditions) MarkStalled(reason, message string) {
	c.Set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	conditions.MarkStalled(c.object, reason, "%s", phrase.Clip(message, maxConditionText))
}

// MarkChangeHeld is for a change that a ChangePolicy holds. Nothing has failed, and dependents must wait.
func (c Conditions) MarkChangeHeld(message string) {
	c.MarkProgressing(message, phrase.Clip(message, maxConditionText))
	c.Set(meta.ReadyCondition, metav1.ConditionUnknown, api.ChangeHeldReason, message)
}

// MarkSuspended takes back what was said of a run that will not go on.
func (c Conditions) MarkSuspended() {
	c.Delete(meta.ReconcilingCondition)
	if Ready(c.object).Status == metav1.ConditionUnknown {
		c.Set(meta.ReadyCondition, metav1.ConditionUnknown, meta.SuspendedReason, "Reconciliation was suspended before it finished")
	}
}

// Ready returns the Ready condition, or the zero value.
func Ready(object conditions.Getter) metav1.Condition {
	if ready := conditions.Get(object, meta.ReadyCondition); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

// IsReady reports whether the Ready condition is True.
func IsReady(object conditions.Getter) bool { return conditions.IsTrue(object, meta.ReadyCondition) }

// IsAvailable is [api.IsAvailable] for an object.
func IsAvailable(object conditions.Getter) bool { return api.IsAvailable(object.GetConditions()) }
