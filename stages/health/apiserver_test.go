package health

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// watchHook calls onWatch when the API server has accepted a watch.
type watchHook struct {
	next    http.RoundTripper
	onWatch func()
}

func (h watchHook) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := h.next.RoundTrip(request)
	if request.URL.Query().Has("watch") {
		h.onWatch()
	}
	return response, err
}

func TestWaiting(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	// A ConfigMap's data says whether it is ready, since the cluster has no controllers.
	rules := []kustomize.CustomHealthCheck{{APIVersion: "v1", Kind: "ConfigMap", HealthCheckExpressions: kustomize.HealthCheckExpressions{
		Current: "data.phase == 'Up'", Failed: "data.phase == 'Broken'",
	}}}
	configMap := func(name, phase string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Data: map[string]string{"phase": phase}}
	}
	for name, phase := range map[string]string{"up": "Up", "broken": "Broken", "starting": "Starting", "recovering": "Starting"} {
		require.NoError(t, plane.Client.Create(t.Context(), configMap(name, phase)))
	}
	resolver := func(onWatch func()) *target.Resolver {
		config := rest.CopyConfig(plane.Config)
		once := sync.OnceFunc(onWatch)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return watchHook{next, once} })
		targets, err := target.NewResolver(config, target.Options{})
		require.NoError(t, err)
		return targets
	}
	newJob := func(spec stages.Spec, names ...string) *stages.Job {
		var documents []string
		for _, name := range names {
			documents = append(documents, "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: "+name+"}}")
		}
		job := appliedJob(t, parse(t, documents...))
		require.NoError(t, stages.SpecSlot.Put(t.Context(), job.Payloads, spec))
		return job
	}
	var spec stages.Spec
	spec.Kustomization.Wait = true
	spec.Kustomization.HealthCheckExprs = rules
	spec.Kustomization.Timeout = &metav1.Duration{Duration: time.Minute}
	plain := &Stage{Targets: resolver(func() {})}

	t.Run("ends when an object becomes ready", func(t *testing.T) {
		stage := &Stage{Targets: resolver(func() { assert.NoError(t, plane.Client.Update(t.Context(), configMap("recovering", "Up"))) })}
		result, err := stage.Run(t.Context(), newJob(spec, "up", "recovering"))
		require.NoError(t, err)
		require.Equal(t, "2 ready", result.Summary)
	})
	t.Run("ends when a missing object is created", func(t *testing.T) {
		stage := &Stage{Targets: resolver(func() { assert.NoError(t, plane.Client.Create(t.Context(), configMap("late", "Up"))) })}
		_, err := stage.Run(t.Context(), newJob(spec, "late"))
		require.NoError(t, err)
	})
	t.Run("fails early, and names only what has failed", func(t *testing.T) {
		_, err := plain.Run(t.Context(), newJob(spec, "starting", "broken"))
		require.Equal(t, meta.HealthCheckFailedReason, reasonOf(t, err))
		require.EqualError(t, err, "failed early due to stalled resources: [ConfigMap/default/broken status: 'Failed': spec.healthCheckExprs[0].failed is true]")
	})
	t.Run("fails at the timeout", func(t *testing.T) {
		impatient := spec
		impatient.Kustomization.Timeout = &metav1.Duration{Duration: time.Millisecond}
		_, err := plain.Run(t.Context(), newJob(impatient, "starting"))
		require.Equal(t, meta.HealthCheckFailedReason, reasonOf(t, err))
		require.ErrorContains(t, err, "timeout waiting for: [ConfigMap/default/starting")
	})
	t.Run("a shutdown is no failure", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := (&Stage{Targets: resolver(cancel)}).Run(ctx, newJob(spec, "starting"))
		require.Equal(t, context.Canceled, err)
	})
	t.Run("needs only the right to get", func(t *testing.T) {
		for _, object := range parse(t,
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: get, namespace: default}, rules: [{apiGroups: [''], resources: [configmaps], verbs: [get]}]}",
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: get, namespace: default}, roleRef: {kind: Role, name: get}, subjects: [{kind: ServiceAccount, name: reader}]}",
		) {
			require.NoError(t, plane.Client.Create(t.Context(), object))
		}
		restricted := spec
		restricted.Kustomization.ServiceAccountName = "reader"
		result, err := plain.Run(t.Context(), newJob(restricted, "up"))
		require.NoError(t, err)
		require.Equal(t, "1 ready", result.Summary)
	})
	t.Run("a release is checked only when it is in sync", func(t *testing.T) {
		release := &helmspec.Release{}
		release.Spec.HealthCheckExprs = rules
		job := newJob(stages.Spec{Release: release}, "broken")
		stage := &Release{Targets: plain.Targets}
		require.NoError(t, stages.ReleasedSlot.Put(t.Context(), job.Payloads, helmspec.Released{Next: helmspec.NextRender}))
		result, err := stage.Run(t.Context(), job)
		require.NoError(t, err)
		require.Equal(t, "not checked", result.Summary)
		require.NoError(t, stages.ReleasedSlot.Put(t.Context(), job.Payloads, helmspec.Released{Next: helmspec.NextAtInterval}))
		_, err = stage.Run(t.Context(), job)
		require.ErrorContains(t, err, "ConfigMap/default/broken status: 'Failed'")
	})
}
