package fleet

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FetchFailedReason is that of Ready while the current rollout goes on, but newer files cannot be fetched.
const FetchFailedReason = "FetchFailed"

// GetConditions returns the conditions of the status.
func (f *Fleet) GetConditions() []metav1.Condition { return f.Status.Conditions }

// SetConditions replaces the conditions of the status.
func (f *Fleet) SetConditions(conditions []metav1.Condition) { f.Status.Conditions = conditions }
