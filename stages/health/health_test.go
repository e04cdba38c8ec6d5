package health

import (
	"context"
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// memory is content in which each value is its own digest.
type memory struct{}

func (memory) Put(_ context.Context, value []byte) (string, error) { return string(value), nil }

func (memory) Get(_ context.Context, digest string) ([]byte, error) { return []byte(digest), nil }

func parse(t *testing.T, documents ...string) kubeobj.Objects {
	t.Helper()
	objects, err := ssautil.ReadObjects(strings.NewReader("---\n" + strings.Join(documents, "\n---\n")))
	require.NoError(t, err)
	return objects
}

// appliedJob returns a job of default/app after its apply, which has skipped the named objects.
func appliedJob(t *testing.T, objects kubeobj.Objects, skipped ...string) *stages.Job {
	t.Helper()
	job := &stages.Job{Namespace: "default", Name: "app", Payloads: stages.NewPayloads(memory{}, nil)}
	applied := stages.Applied{Inventory: objects.Inventory()}
	for _, name := range skipped {
		applied.Actions = append(applied.Actions, stages.ObjectAction{Object: name, Action: "skipped"})
	}
	require.NoError(t, stages.ObjectsSlot.Put(t.Context(), job.Payloads, objects))
	require.NoError(t, stages.AppliedSlot.Put(t.Context(), job.Payloads, applied))
	return job
}

func namesOf(checks []*check) (names []string) {
	for _, check := range checks {
		names = append(names, check.name())
	}
	return names
}

func reasonOf(t *testing.T, err error) string {
	t.Helper()
	failure, ok := errors.AsType[*stages.Failure](err)
	require.True(t, ok, "want a permanent failure, got %v", err)
	return failure.Reason
}

func TestWhatAKustomizationWaitsFor(t *testing.T) {
	job := appliedJob(t, parse(t,
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: applied, namespace: default}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: skipped, namespace: default}}",
		"{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: app, namespace: default}}",
	), "ConfigMap/default/skipped")
	listed := []meta.NamespacedObjectKindReference{{Kind: "Deployment", Namespace: "shop", Name: "web"}}
	for name, test := range map[string]struct {
		spec   kustomizev1.KustomizationSpec
		want   []string
		reason string
	}{
		"nothing by default":                  {},
		"what was applied, except for itself": {spec: kustomizev1.KustomizationSpec{Wait: true}, want: []string{"ConfigMap/default/applied"}},
		"healthChecks":                        {spec: kustomizev1.KustomizationSpec{HealthChecks: listed}, want: []string{"Deployment/shop/web"}},
		"wait overrides healthChecks":         {spec: kustomizev1.KustomizationSpec{Wait: true, HealthChecks: listed}, want: []string{"ConfigMap/default/applied"}},
		"an invalid apiVersion fails": {
			spec:   kustomizev1.KustomizationSpec{HealthChecks: []meta.NamespacedObjectKindReference{{APIVersion: "a/b/c"}}},
			reason: meta.HealthCheckFailedReason,
		},
		"an invalid expression fails": {
			spec:   kustomizev1.KustomizationSpec{HealthCheckExprs: []kustomize.CustomHealthCheck{{APIVersion: "v1", Kind: "Pod"}}},
			reason: meta.InvalidCELExpressionReason,
		},
	} {
		t.Run(name, func(t *testing.T) {
			checks, err := checksOf(t.Context(), job, &api.KustomizationSpec{KustomizationSpec: test.spec})
			if test.reason != "" {
				require.Equal(t, test.reason, reasonOf(t, err))
				return
			}
			require.NoError(t, err)
			require.Equal(t, test.want, namesOf(checks))
		})
	}
}

func TestWhatAReleaseWaitsFor(t *testing.T) {
	job := appliedJob(t, parse(t,
		"{apiVersion: batch/v1, kind: Job, metadata: {name: expiring, namespace: default}, spec: {ttlSecondsAfterFinished: 0}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}}",
	))
	release := &helmv2.HelmRelease{}
	checks, err := releaseChecks(t.Context(), job, release)
	require.NoError(t, err)
	missing := map[string]status.Status{}
	for _, check := range checks {
		check.markMissing()
		missing[check.name()] = check.status
	}
	require.Equal(t, map[string]status.Status{"Job/default/expiring": status.CurrentStatus, "ConfigMap/default/settings": status.NotFoundStatus}, missing)

	release.Spec.Upgrade = &helmv2.Upgrade{DisableWaitForJobs: true}
	checks, err = releaseChecks(t.Context(), job, release)
	require.NoError(t, err)
	require.Equal(t, []string{"ConfigMap/default/settings"}, namesOf(checks))
}

func TestStatusOfAnObject(t *testing.T) {
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: a}, status: {startTime: '2025-01-01T00:00:00Z', "
	const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, generation: 2}, status: "
	rules := []kustomize.CustomHealthCheck{{APIVersion: "example.com/v1", Kind: "Widget", HealthCheckExpressions: kustomize.HealthCheckExpressions{
		Current: "status.phase == 'Up'", Failed: "status.phase == 'Broken'",
	}}}
	for name, test := range map[string]struct {
		document string
		want     status.Status
	}{
		"a kind with no status":        {"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", status.CurrentStatus},
		"a Job that runs":              {job + "active: 1}}", status.InProgressStatus},
		"a Job that has completed":     {job + "conditions: [{type: Complete, status: 'True'}]}}", status.CurrentStatus},
		"a Job that has failed":        {job + "conditions: [{type: Failed, status: 'True'}]}}", status.FailedStatus},
		"a rule's current":             {widget + "{phase: Up}}", status.CurrentStatus},
		"a rule's failed":              {widget + "{phase: Broken}}", status.FailedStatus},
		"no clause of a rule":          {widget + "{phase: Starting}}", status.InProgressStatus},
		"a rule on an old status":      {widget + "{phase: Up, observedGeneration: 1}}", status.InProgressStatus},
		"a rule that cannot be tested": {widget + "{}}", status.UnknownStatus},
	} {
		t.Run(name, func(t *testing.T) {
			live := parse(t, test.document)[0]
			waiting := newCheck(object.UnstructuredToObjMetadata(live), "v1")
			require.NoError(t, assignRules([]*check{waiting}, rules, nil))
			waiting.evaluate(t.Context(), live)
			require.Equal(t, test.want, waiting.status, waiting.detail)
		})
	}
}

// unreadable is a cluster that tells no cause.
type unreadable struct{ client.Reader }

func (unreadable) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errors.ErrUnsupported
}

func TestMessageOfAFailedWait(t *testing.T) {
	pod := func(name string, state status.Status, detail string) *check {
		id := object.ObjMetadata{Namespace: "shop", Name: name}
		id.GroupKind.Kind = "Pod"
		return &check{id: id, status: state, detail: detail}
	}
	checks := []*check{pod("ready", status.CurrentStatus, ""), pod("slow", status.InProgressStatus, "pulling"), pod("absent", status.NotFoundStatus, "")}
	require.Equal(t, "timeout waiting for: [Pod/shop/slow status: 'InProgress': pulling, Pod/shop/absent status: 'NotFound']",
		describe(t.Context(), unreadable{}, context.DeadlineExceeded, checks))
	require.Equal(t, "failed early due to stalled resources: [Pod/shop/broken status: 'Failed': crashed]",
		describe(t.Context(), unreadable{}, errStalled, append(checks, pod("broken", status.FailedStatus, "crashed"))))
}
