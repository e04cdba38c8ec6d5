package apply

import (
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

// fieldManager is Flux's, so that a move from Flux or back rewrites nothing.
const fieldManager = kubeobj.ApplyManager

// The labels or annotations with which an object steers its own apply.
const (
	reconcileKey = "kustomize.toolkit.fluxcd.io/reconcile"
	ssaKey       = "kustomize.toolkit.fluxcd.io/ssa"
	forceKey     = "kustomize.toolkit.fluxcd.io/force"
	pruneKey     = "kustomize.toolkit.fluxcd.io/prune"
	decryptKey   = "kustomize.toolkit.fluxcd.io/decrypt"
)

// pollInterval paces the short waits: for a new CRD or namespace, or for a deletion.
const pollInterval = 250 * time.Millisecond

func (s *synchronization) applyOptions(objects kubeobj.Objects) ssa.ApplyOptions {
	spec := &s.kustomization.Spec
	options := ssa.ApplyOptions{
		Force:                spec.Force,
		ForceSelector:        map[string]string{forceKey: kustomizev1.EnabledValue},
		ExclusionSelector:    map[string]string{reconcileKey: kustomizev1.DisabledValue, ssaKey: kustomizev1.IgnoreValue},
		IfNotPresentSelector: map[string]string{ssaKey: kustomizev1.IfNotPresentValue},
		WaitInterval:         pollInterval,
		WaitTimeout:          ssa.DefaultApplyOptions().WaitTimeout,
		Cleanup:              cleanupOptions(),
		CustomStageKinds:     map[schema.GroupKind]struct{}{},
	}
	if s.repairing {
		options.Force = false
		options.ForceSelector = nil
	}
	for _, name := range s.OverrideManagers {
		options.Cleanup.FieldManagers = append(options.Cleanup.FieldManagers,
			ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationApply},
			ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationUpdate})
	}
	for _, kind := range s.EarlyKinds {
		options.CustomStageKinds[kind] = struct{}{}
	}
	for _, rule := range spec.Ignore {
		options.DriftIgnoreRules = append(options.DriftIgnoreRules, jsondiff.IgnoreRule{Paths: rule.Paths, Selector: selector.From(rule.Target)})
	}
	// A new Kustomization must not get past a policy that comes with it.
	if slices.ContainsFunc(objects, isChangePolicy) {
		options.CustomStageKinds[changepolicy.GroupKind()] = struct{}{}
	}
	// A pod's dry run fails until its ServiceAccount exists.
	if slices.ContainsFunc(objects, isPod) {
		options.CustomStageKinds[schema.GroupKind{Kind: "ServiceAccount"}] = struct{}{}
	}
	// A RoleBinding's dry run fails until its Role exists, for a user who may not bind every role.
	if !s.target.Privileged() && slices.ContainsFunc(objects, isRoleBinding) {
		options.CustomStageKinds[schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}] = struct{}{}
	}
	return options
}

// cleanupOptions take over the fields that kubectl and older Flux releases set,
// so that an edit by hand is undone.
func cleanupOptions() ssa.ApplyCleanupOptions {
	return ssa.ApplyCleanupOptions{
		Annotations: []string{corev1.LastAppliedConfigAnnotation, "kustomize.toolkit.fluxcd.io/checksum", "fluxcd.io/sync-checksum"},
		Labels:      []string{"fluxcd.io/sync-gc-mark"},
		FieldManagers: []ssa.FieldManager{
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply},
			{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
			{Name: "before-first-apply", OperationType: metav1.ManagedFieldsOperationUpdate},
			{Name: fieldManager, OperationType: metav1.ManagedFieldsOperationUpdate},
		},
		Exclusions: map[string]string{ssaKey: kustomizev1.MergeValue},
	}
}

func (s *synchronization) deleteOptions() ssa.DeleteOptions {
	return ssa.DeleteOptions{
		PropagationPolicy: metav1.DeletePropagationBackground,
		Inclusions:        s.manager.GetOwnerLabels(s.kustomization.Spec.OwnerName(s.kustomization.Name), s.kustomization.Namespace),
		Exclusions:        map[string]string{pruneKey: kustomizev1.DisabledValue, reconcileKey: kustomizev1.DisabledValue, ssaKey: kustomizev1.IgnoreValue},
	}
}

func isRoleBinding(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
}

func isChangePolicy(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == changepolicy.GroupKind()
}

func isPod(object *unstructured.Unstructured) bool {
	return object.GetAPIVersion() == "v1" && object.GetKind() == "Pod"
}

func isSecret(object *unstructured.Unstructured) bool {
	return object.GetAPIVersion() == "v1" && object.GetKind() == "Secret"
}

func isEncryptedSecret(object *unstructured.Unstructured) bool {
	_, encrypted := object.Object["sops"]
	return encrypted && isSecret(object) && !strings.EqualFold(object.GetAnnotations()[decryptKey], kustomizev1.DisabledValue)
}
