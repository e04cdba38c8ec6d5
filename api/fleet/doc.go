// Package fleet holds the Fleet, which rolls one Kustomization out to many clusters.
//
// +kubebuilder:object:generate=true
// +groupName=sluice.gitops
// +versionName=v1
package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names of the kind.
const (
	Group = "sluice.gitops"
	Kind  = "Fleet"
)

// The labels of a cluster's Secret.
const (
	// ClusterLabel makes a Secret a cluster. Its value, if any, is the cluster's name.
	ClusterLabel = "sluice.gitops/cluster"
	// AgentLabel, if "true", says that the Secret holds an agent's key, and no kubeconfig.
	AgentLabel = "sluice.gitops/agent"
)

// The annotations that steer a Fleet's rollout.
const (
	// PausedAnnotation, if "true", does what spec.paused does.
	PausedAnnotation = "sluice.gitops/paused"
	// ApproveAnnotation lists the waves that may start, each as ROLLOUT/WAVE, with commas between.
	ApproveAnnotation = "sluice.gitops/approve-waves"
	// RollbackAnnotation is the id of a rollout to take back.
	RollbackAnnotation = "sluice.gitops/roll-back"
	// SkipAnnotation lists the failed clusters that a rollout may go on without, each as ROLLOUT/CLUSTER, with commas between.
	SkipAnnotation = "sluice.gitops/skip-failures"
	// RemoveAnnotation is a status.removalCode, whose held clusters may lose their workloads.
	RemoveAnnotation = "sluice.gitops/approve-removals"
)

// GroupVersion returns the Fleet's.
func GroupVersion() schema.GroupVersion { return schema.GroupVersion{Group: Group, Version: "v1"} }

// AddToScheme registers the Fleet.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &Fleet{}, &FleetList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
