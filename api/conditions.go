package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GetConditions returns the conditions of the status.
func (k *Kustomization) GetConditions() []metav1.Condition { return k.Status.Conditions }

// SetConditions replaces the conditions of the status.
func (k *Kustomization) SetConditions(conditions []metav1.Condition) {
	k.Status.Conditions = conditions
}

// GetConditions returns the conditions of the status.
func (r *HelmRelease) GetConditions() []metav1.Condition { return r.Status.Conditions }

// SetConditions replaces the conditions of the status.
func (r *HelmRelease) SetConditions(conditions []metav1.Condition) { r.Status.Conditions = conditions }
