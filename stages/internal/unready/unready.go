// Package unready finds out why a workload is not ready, from its Pods and their Events. Start at [Describe].
//
// It passes on only what Kubernetes itself has written. What a container has printed may be a secret.
package unready

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// timeout bounds the search, which a failure waits for.
	timeout    = 10 * time.Second
	maxObjects = 10
	maxPods    = 200
)

// Object is an object that is not ready.
type Object struct {
	Kind schema.GroupVersionKind
	Key  client.ObjectKey
	// Status names the object and its status, as Flux does.
	Status string
}

// Describe lists the objects in brackets. It adds the cause to each of the first few, if it finds one.
func Describe(ctx context.Context, cluster client.Reader, objects []Object) string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lines := make([]string, len(objects))
	for i, object := range objects {
		lines[i] = object.Status
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(object.Kind)
		if i >= maxObjects || cluster.Get(ctx, object.Key, live) != nil {
			continue
		}
		if cause := causeOf(ctx, cluster, live); cause != "" {
			lines[i] += " (" + cause + ")"
		}
	}
	return "[" + strings.Join(lines, ", ") + "]"
}

func causeOf(ctx context.Context, cluster client.Reader, object *unstructured.Unstructured) string {
	if cause := replicaFailure(object); cause != "" {
		return cause
	}
	pods, err := podsOf(ctx, cluster, object)
	if err != nil {
		return "its Pods cannot be read: " + err.Error()
	}
	// The newest Pods are those of the change.
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return isFine(&pod) })
	if len(pods) == 0 {
		return lastWarning(ctx, cluster, object)
	}
	cause := podCause(&pods[0])
	if cause == "" {
		cause = lastWarning(ctx, cluster, &pods[0])
	}
	if cause == "" {
		return ""
	}
	return fmt.Sprintf("Pod %s: %s", pods[0].Name, cause)
}

// replicaFailure returns why a Deployment or a ReplicaSet cannot create Pods, as with a quota.
func replicaFailure(object *unstructured.Unstructured) string {
	var parsed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &parsed) // another kind's status may have any shape
	for _, condition := range parsed.Status.Conditions {
		if condition.Type == "ReplicaFailure" && condition.Status == metav1.ConditionTrue {
			return condition.Reason + ": " + condition.Message
		}
	}
	return ""
}

// podsOf returns the Pods that a workload of any kind selects, or the object itself if it is a Pod.
func podsOf(ctx context.Context, cluster client.Reader, object *unstructured.Unstructured) ([]corev1.Pod, error) {
	if object.GetAPIVersion() == "v1" && object.GetKind() == "Pod" {
		pods := make([]corev1.Pod, 1)
		return pods, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pods[0])
	}
	var written metav1.LabelSelector
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &written) // a Service's selector gives an empty one
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil || selector.Empty() || object.GetNamespace() == "" {
		return nil, nil
	}
	var list corev1.PodList
	err = cluster.List(ctx, &list, client.InNamespace(object.GetNamespace()), client.MatchingLabelsSelector{Selector: selector}, client.Limit(maxPods))
	return list.Items, err
}

func isFine(pod *corev1.Pod) bool {
	isReady := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	return isReady || pod.Status.Phase == corev1.PodSucceeded || pod.DeletionTimestamp != nil
}

// podCause returns what a Pod's status says against it.
func podCause(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause := containerCause(container); cause != "" {
			return "container " + container.Name + ": " + cause
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return withMessage(condition.Reason, condition.Message)
		}
	}
	return withMessage(pod.Status.Reason, pod.Status.Message)
}

func containerCause(container corev1.ContainerStatus) string {
	waiting := container.State.Waiting
	ended := container.State.Terminated
	before := container.LastTerminationState.Terminated
	switch {
	case ended != nil && ended.ExitCode != 0:
		return describeExit(ended)
	case waiting == nil && before != nil && !container.Ready && ended == nil:
		return "restarted after " + describeExit(before)
	case waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing":
		return ""
	case waiting.Reason == "CrashLoopBackOff" && before != nil:
		return waiting.Reason + ", after " + describeExit(before)
	}
	return withMessage(waiting.Reason, waiting.Message)
}

func describeExit(ended *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("%s with exit code %d", ended.Reason, ended.ExitCode)
}

func withMessage(reason, message string) string { return strings.TrimSuffix(reason+": "+message, ": ") }
