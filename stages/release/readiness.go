package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// statusFunc computes the status of an object that was applied. live is nil if the object does not exist.
type statusFunc func(ctx context.Context, sent, live *unstructured.Unstructured) (*status.Result, error)

func result(state status.Status, message string) (*status.Result, error) {
	return &status.Result{Status: state, Message: message}, nil
}

// withRules returns a statusFunc that uses spec.healthCheckExprs, and falls back to otherwise for a kind with no rule.
func (r *reconciliation) withRules(otherwise func(live *unstructured.Unstructured) (*status.Result, error)) statusFunc {
	return func(ctx context.Context, sent, live *unstructured.Unstructured) (*status.Result, error) {
		_, expires, _ := unstructured.NestedFieldNoCopy(sent.Object, "spec", "ttlSecondsAfterFinished")
		paused, _, _ := unstructured.NestedBool(sent.Object, "spec", "paused")
		switch rule := r.rules.For(sent.GroupVersionKind().GroupKind()); {
		case live == nil && expires && ssautil.IsJob(sent), paused && isKind(sent, "Deployment.apps"):
			return result(status.CurrentStatus, "")
		case live == nil:
			return result(status.NotFoundStatus, "")
		case rule != nil:
			return rule.Judge(ctx, live)
		}
		return otherwise(live)
	}
}

func isKind(object *unstructured.Unstructured, kind string) bool {
	return object.GroupVersionKind().GroupKind().String() == kind
}

func finishedStatus(live *unstructured.Unstructured) (*status.Result, error) {
	if ssautil.IsJob(live) {
		return jobStatus(live)
	}
	return readiness.Compute(live)
}

// hookStatus is current once a Job or a Pod has finished. Helm treats any other hook as done once it exists.
func hookStatus(live *unstructured.Unstructured) (*status.Result, error) {
	switch {
	case ssautil.IsJob(live):
		return jobStatus(live)
	case isKind(live, "Pod"):
		return podStatus(live)
	}
	return result(status.CurrentStatus, "")
}

func jobStatus(live *unstructured.Unstructured) (*status.Result, error) {
	var job batchv1.Job
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &job); err != nil {
		return nil, err
	}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return result(status.CurrentStatus, "")
		case condition.Type == batchv1.JobFailed:
			return result(status.FailedStatus, joinCauses(condition.Reason, condition.Message))
		}
	}
	return result(status.InProgressStatus, fmt.Sprintf("%d active, %d succeeded, %d failed", job.Status.Active, job.Status.Succeeded, job.Status.Failed))
}

// podStatus leaves out a container's termination message, which may hold a secret.
func podStatus(live *unstructured.Unstructured) (*status.Result, error) {
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &pod); err != nil {
		return nil, err
	}
	causes := []string{pod.Status.Reason, pod.Status.Message}
	for _, container := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
		if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			causes = append(causes, fmt.Sprintf("container %s exited with %d", container.Name, ended.ExitCode))
		} else if waiting := container.State.Waiting; waiting != nil {
			causes = append(causes, fmt.Sprintf("container %s is waiting (%s)", container.Name, waiting.Reason))
		}
	}
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		return result(status.CurrentStatus, "")
	case corev1.PodFailed:
		return result(status.FailedStatus, joinCauses(causes...))
	}
	return result(status.InProgressStatus, joinCauses(causes...))
}

func joinCauses(causes ...string) string {
	return strings.Join(slices.DeleteFunc(causes, func(cause string) bool { return cause == "" }), ": ")
}

func deletionStatus(_ context.Context, _, live *unstructured.Unstructured) (*status.Result, error) {
	if live == nil {
		return result(status.CurrentStatus, "")
	}
	return result(status.TerminatingStatus, strings.Join(live.GetFinalizers(), ", "))
}
