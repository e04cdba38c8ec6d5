package release_test

import (
	"maps"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// appChart has a ConfigMap "app", and more as the values ask. With broken, the API server
// refuses an object after it has taken that ConfigMap. With hook, a Job runs at those events.
func appChart(version string, more chartrepo.Files) chartrepo.Files {
	files := chartrepo.Files{
		"values.yaml": "greeting: hello\n",
		"templates/config.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  greeting: {{ .Values.greeting | quote }}
  revision: "{{ .Release.Revision }} {{ .Release.IsUpgrade }}"
  random: {{ randAlpha 12 | quote }}
{{- range .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ . }} } }
{{- end }}
`,
		"templates/service.yaml": `{{ if .Values.broken }}
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {ports: [{port: 99999}]}}
{{ end }}`,
		"templates/hook.yaml": `{{ with .Values.hook }}
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-{{ $.Values.greeting }}
  annotations: {helm.sh/hook: {{ quote . }} }
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
{{ end }}`,
		"templates/tests.yaml": `{{ range .Values.tests }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ . }}
  annotations: {helm.sh/hook: test}
spec: {restartPolicy: Never, automountServiceAccountToken: false, containers: [{name: main, image: none}]}
{{ end }}`,
	}
	maps.Copy(files, more)
	return chartrepo.New("app", version, files)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

// config returns a ConfigMap of the namespace, or nil.
func (w *world) config(name string) *corev1.ConfigMap {
	if found := (&corev1.ConfigMap{ObjectMeta: w.meta(name)}); w.exists(found) {
		return found
	}
	return nil
}

func (w *world) exists(object client.Object) bool {
	err := plane.Client.Get(w.Context(), client.ObjectKeyFromObject(object), object)
	require.NoError(w, client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

func (w *world) parse(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	require.NoError(w, object.UnmarshalJSON(w.toJSON(text)))
	return object
}

func (w *world) create(text string) {
	require.NoError(w, plane.Client.Create(w.Context(), w.parse(text)))
}

func (w *world) patch(object client.Object, text string) {
	require.NoError(w, plane.Client.Patch(w.Context(), object, client.RawPatch(types.MergePatchType, w.toJSON(text))))
}

// awaitJob waits for a Job other than the one with that UID.
func (w *world) awaitJob(name string, not types.UID) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: w.meta(name)}
	require.NoError(w, plane.Await(w.Context(), job, func() bool { return job.UID != not }))
	return job
}

// endJob plays the Job controller.
func (w *world) endJob(job *batchv1.Job, succeeds bool) {
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, Failed: 1}
	kinds := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	reason, message := "BackoffLimitExceeded", "Job has reached the specified backoff limit"
	if succeeds {
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1}
		kinds, reason, message = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}, "CompletionsReached", ""
	}
	for _, kind := range kinds {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message})
	}
	require.NoError(w, plane.Client.Status().Update(w.Context(), job))
}

// endPod plays the kubelet for the next Pod of that name.
func (w *world) endPod(name string, exitCode int32) {
	pod := &corev1.Pod{ObjectMeta: w.meta(name)}
	require.NoError(w, plane.Await(w.Context(), pod, func() bool { return pod.Status.Phase == corev1.PodPending }))
	if pod.Status.Phase = corev1.PodSucceeded; exitCode != 0 {
		pod.Status.Phase = corev1.PodFailed
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exitCode}}}}
	require.NoError(w, plane.Client.Status().Update(w.Context(), pod))
}
