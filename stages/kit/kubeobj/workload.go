package kubeobj

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// PodSpecOf returns the JSON pointer to the Pod spec in a workload of Kubernetes' own, or "" for another object.
func PodSpecOf(object *unstructured.Unstructured) string {
	switch object.GroupVersionKind().GroupKind().String() {
	case "Pod":
		return "/spec"
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps", "Job.batch":
		return "/spec/template/spec"
	case "CronJob.batch":
		return "/spec/jobTemplate/spec/template/spec"
	}
	return ""
}
