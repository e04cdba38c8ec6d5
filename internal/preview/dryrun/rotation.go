package dryrun

import (
	"bytes"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// lastApply says how recent the secrets in an owner's objects are.
type lastApply struct {
	// at is when the last successful apply read its Secrets. It is zero if the status does not say.
	at time.Time
	// behind is set if the owner is suspended, or has yet to apply its inputs.
	behind bool
}

// applierState has the fields of a Kustomization or HelmRelease that tell of its last apply.
type applierState struct {
	Spec struct {
		Suspend bool `json:"suspend"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		History    []struct {
			LastReconciled         metav1.Time     `json:"lastReconciled"`
			LastReconciledDuration metav1.Duration `json:"lastReconciledDuration"`
			LastReconciledStatus   string          `json:"lastReconciledStatus"`
			// These two are a HelmRelease's.
			LastDeployed metav1.Time `json:"lastDeployed"`
			Status       string      `json:"status"`
		} `json:"history"`
	} `json:"status"`
}

func lastApplyOf(applier *unstructured.Unstructured) (last lastApply, err error) {
	var state applierState
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(applier.Object, &state); err != nil {
		return last, err
	}
	ready := apimeta.FindStatusCondition(state.Status.Conditions, meta.ReadyCondition)
	notReady := ready != nil && ready.Status != metav1.ConditionTrue
	last.behind = state.Spec.Suspend || notReady
	for _, entry := range state.Status.History {
		switch {
		case entry.LastReconciledStatus == meta.ReconciliationSucceededReason:
			last.at = later(last.at, entry.LastReconciled.Add(-entry.LastReconciledDuration.Truncate(time.Second)))
		case entry.Status == "deployed":
			last.at = later(last.at, entry.LastDeployed.Time)
		}
	}
	return last, nil
}

// through returns the last apply for secrets that reach the objects through child.
func (l lastApply) through(child lastApply) lastApply {
	if child.behind {
		l.behind = true
		if child.at.Before(l.at) {
			l.at = child.at
		}
	}
	return l
}

// mayPredate reports whether the objects may hold an earlier value of a Secret. secret is nil if it is missing or unreadable.
func (l lastApply) mayPredate(secret *unstructured.Unstructured) bool {
	if secret == nil || l.at.IsZero() {
		return l.behind
	}
	changed := dataChangedAt(secret)
	if changed.Equal(l.at) { // both count whole seconds
		return l.behind
	}
	return changed.After(l.at)
}

// dataChangedAt returns the latest time at which an object's data may have changed.
func dataChangedAt(object *unstructured.Unstructured) time.Time {
	changed := object.GetCreationTimestamp().Time
	for _, entry := range object.GetManagedFields() {
		if entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		fields, _ := entry.FieldsV1.MarshalJSON() // it returns the stored bytes
		if bytes.Contains(fields, []byte(`"f:data"`)) || bytes.Contains(fields, []byte(`"f:stringData"`)) {
			changed = later(changed, entry.Time.Time)
		}
	}
	return changed
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
