package controller

import (
	"cmp"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// conditions edits a status' conditions in the name of one generation.
type conditions struct {
	list       *[]metav1.Condition
	generation int64
}

// maxConditionText is a little under what the CRDs allow.
const maxConditionText = 32000

func (c conditions) set(kind string, status metav1.ConditionStatus, reason, message string) {
	apimeta.SetStatusCondition(c.list, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: phrase.Clip(message, maxConditionText), ObservedGeneration: c.generation})
}

func (c conditions) remove(kinds ...string) {
	for _, kind := range kinds {
		apimeta.RemoveStatusCondition(c.list, kind)
	}
}

func (c conditions) isReady() bool {
	return apimeta.IsStatusConditionTrue(*c.list, meta.ReadyCondition)
}

func (c conditions) progressing(ready, step string) {
	c.remove(meta.StalledCondition)
	c.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, ready)
	c.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, step)
}

func (c conditions) succeeded(reason, message string) {
	c.remove(meta.StalledCondition, meta.ReconcilingCondition)
	c.set(meta.ReadyCondition, metav1.ConditionTrue, reason, message)
}

// failed is for what will be tried again.
func (c conditions) failed(reason, message string) {
	c.remove(meta.StalledCondition)
	c.set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	c.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, "Reconciliation will be tried again")
}

// stalled is for what only a change of the spec can mend.
func (c conditions) stalled(reason, message string) {
	c.remove(meta.ReconcilingCondition)
	c.set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	c.set(meta.StalledCondition, metav1.ConditionTrue, reason, message)
}

// suspended takes back what was said of a run that will not go on.
func (c conditions) suspended() {
	c.remove(meta.ReconcilingCondition)
	if apimeta.IsStatusConditionPresentAndEqual(*c.list, meta.ReadyCondition, metav1.ConditionUnknown) {
		c.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.SuspendedReason, "Reconciliation was suspended before it finished")
	}
}

// settle orders the conditions as Flux does, and forgets the transitions that
// one reconcile made and took back. An unchanged status then needs no write.
func settle(edited, saved []metav1.Condition) {
	for i := range edited {
		if before := apimeta.FindStatusCondition(saved, edited[i].Type); before != nil && before.Status == edited[i].Status {
			edited[i].LastTransitionTime = before.LastTransitionTime
		}
	}
	rising := []string{meta.ReadyCondition, meta.ReconcilingCondition, meta.StalledCondition}
	slices.SortFunc(edited, func(a, b metav1.Condition) int {
		return cmp.Or(cmp.Compare(slices.Index(rising, b.Type), slices.Index(rising, a.Type)), cmp.Compare(a.Type, b.Type))
	})
}
