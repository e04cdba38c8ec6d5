package release_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const (
	notInstalled = helmv2.InstallFailedReason
	notUpgraded  = helmv2.UpgradeFailedReason
	rolledBack   = helmv2.RollbackSucceededReason
)

func TestFailureWithNoRetriesStalls(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {broken: true}")
	o := w.did(w.run(), helmspec.NextNever, notInstalled)
	require.Equal(t, "True RetriesExceeded", o.condition("Stalled"))
	require.Equal(t, []string{"ConfigMap/app created"}, o.changes())

	o = w.did(w.run(), helmspec.NextNever)
	require.Zero(t, o.writes)
	require.Equal(t, "False InstallFailed", o.condition("Ready"))

	for _, annotation := range []string{helmv2.ResetRequestAnnotation, helmv2.ForceRequestAnnotation} {
		w.request(annotation)
		w.did(w.run(), helmspec.NextNever, notUpgraded)
		w.did(w.run(), helmspec.NextNever)
	}
	require.EqualValues(t, 2, w.object.Status.UpgradeFailures)

	w.edit("values: {broken: false}")
	o = w.did(w.run(), atInterval, upgraded)
	require.Empty(t, o.condition("Stalled"))
	require.Zero(t, o.Status.Failures+o.Status.UpgradeFailures)
}

func TestInstallIsUninstalledBetweenRetries(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {broken: true}, install: {remediation: {retries: 1}}}")
	o := w.did(w.run(), helmspec.NextRetry, notInstalled, removed)
	require.Equal(t, []string{"1 uninstalled"}, o.history())
	require.Equal(t, "False UninstallSucceeded", o.condition("Ready"))
	require.Empty(t, o.applied.Inventory)
	require.Nil(t, w.config("app"))

	require.EqualValues(t, 2, w.did(w.run(), helmspec.NextNever, notInstalled).Status.InstallFailures)
	require.Equal(t, []string{"app.v1 failed"}, w.records(w.namespace))

	w.edit("install: {remediation: {retries: 0, remediateLastFailure: true}}")
	w.did(w.run(), helmspec.NextNever, notUpgraded) // as in Flux, new inputs upgrade a failed release
}

func TestLastInstallIsRemediatedOnRequest(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {broken: true}, install: {replace: true, remediation: {remediateLastFailure: true}}, uninstall: {keepHistory: true}}")
	w.did(w.run(), helmspec.NextNever, notInstalled, removed)
	w.did(w.run(), helmspec.NextNever)
	w.edit("values: {broken: false}")
	require.Equal(t, []string{"2 deployed"}, w.did(w.run(), atInterval, installed).history())
	require.Equal(t, "1 false", w.config("app").Data["revision"])
}

func TestUpgradeIsRolledBack(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "upgrade: {remediation: {retries: 1}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: two, broken: true}")

	job := w.render()
	first := w.did(w.deliver(t.Context(), job), helmspec.NextRetry, notUpgraded, rolledBack)
	require.Equal(t, []string{"3 deployed", "2 failed", "1 superseded"}, first.history())
	require.Equal(t, "False RollbackSucceeded", first.condition("Ready"))
	require.Regexp(t, `^Helm upgrade failed .*Service "app" is invalid.*; Helm rollback to previous release .*v1 with chart app@1.0.0 succeeded$`, first.err)
	require.Equal(t, "hello", w.config("app").Data["greeting"])

	second := w.did(w.apply(job), helmspec.NextRetry, notUpgraded, rolledBack)
	require.Zero(t, second.writes, "a second delivery only says what the first one did")
	require.Equal(t, first.Status.History, second.Status.History)
	require.EqualValues(t, 1, second.Status.UpgradeFailures)

	require.Equal(t, "True RetriesExceeded", w.did(w.run(), helmspec.NextNever, notUpgraded, rolledBack).condition("Stalled"))
	require.Zero(t, w.did(w.run(), helmspec.NextNever).writes)

	w.edit("values: null")
	o := w.did(w.run(), atInterval)
	require.Equal(t, "True UpgradeSucceeded", o.condition("Ready"))
	require.Empty(t, o.condition("Remediated"))
}

func TestRolledBackPostRendererIsTriedAgain(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "upgrade: {remediation: {retries: 1}}")
	w.did(w.run(), atInterval, installed)
	w.edit("commonMetadata: {labels: {label: not valid}}")
	w.did(w.run(), helmspec.NextRetry, notUpgraded, rolledBack)
	w.did(w.run(), helmspec.NextNever, notUpgraded, rolledBack)
}

func TestFailedRollbackHookLeavesNoLock(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {hook: pre-rollback}, upgrade: {remediation: {remediateLastFailure: true}}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {broken: true}")
	done := w.start(t.Context(), w.render())
	w.endJob(w.awaitJob("hook-hello", ""), false)
	w.did(w.fold(done()), helmspec.NextNever, notUpgraded, helmv2.RollbackFailedReason)
	require.Equal(t, []string{"app.v1 deployed", "app.v2 failed", "app.v3 failed"}, w.records(w.namespace))
}

func TestFailedRollbackKeepsItsTarget(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{maxHistory: 3, upgrade: {remediation: {retries: 1}}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: two, broken: true}")
	var patches atomic.Int64
	w.trouble.Store(new(func(request *http.Request) error {
		if request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/configmaps/app") && patches.Add(1) > 1 {
			return errors.New("an outage")
		}
		return nil
	}))
	w.did(w.run(), helmspec.NextRetry, notUpgraded, helmv2.RollbackFailedReason)
	require.Equal(t, []string{"app.v1 deployed", "app.v2 superseded", "app.v3 failed"}, w.records(w.namespace))

	require.Contains(t, w.did(w.run(), helmspec.NextRetry, helmv2.RollbackFailedReason).Actions[0].Message, "/app.v1 with")
	require.Equal(t, []string{"app.v1 deployed", "app.v3 superseded", "app.v4 failed"}, w.records(w.namespace))

	t.Log("also once Helm has forgotten the failed upgrade")
	w.trouble.Store(nil)
	require.Contains(t, w.did(w.run(), helmspec.NextRetry, rolledBack).Actions[0].Message, "/app.v1 with")
	require.Equal(t, "hello", w.config("app").Data["greeting"])
}

func TestUpgradeIsUninstalled(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "upgrade: {remediation: {retries: 1, strategy: uninstall}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {broken: true}")
	w.did(w.run(), helmspec.NextRetry, notUpgraded, removed)
	w.did(w.run(), helmspec.NextNever, notInstalled)
}

func TestMissingRollbackTarget(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {broken: true}, upgrade: {remediation: {retries: 3}}}")
	w.did(w.run(), helmspec.NextNever, notInstalled)
	w.edit("values: {greeting: two}")
	require.Equal(t, "True MissingRollbackTarget", w.did(w.run(), helmspec.NextNever, notUpgraded).condition("Stalled"))
}

func TestRetryOnFailure(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {broken: true}, install: {strategy: {name: RetryOnFailure}}, upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1m}}}")
	w.did(w.run(), helmspec.NextAtRetryInterval, notInstalled)
	w.did(w.run(), helmspec.NextAtRetryInterval, notUpgraded)
	o := w.did(w.run(), helmspec.NextAtRetryInterval, notUpgraded)
	require.Equal(t, "True ProgressingWithRetry", o.condition("Reconciling"))
	require.Empty(t, o.condition("Stalled"))
}

func TestCleanupOnFail(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "upgrade: {cleanupOnFail: true}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {broken: true, extra: [new]}")
	require.Contains(t, w.did(w.run(), helmspec.NextNever, notUpgraded).changes(), "ConfigMap/new created")
	require.Nil(t, w.config("new"))
}

func TestFailedHookIsNamed(t *testing.T) {
	for _, strategy := range []string{"poller", "legacy"} {
		t.Run(strategy, func(t *testing.T) {
			w := newWorld(t, appChart("1.0.0", nil), "waitStrategy: {name: "+strategy+"}")
			w.did(w.run(), atInterval, installed)
			w.edit("values: {greeting: two, hook: pre-upgrade}")
			done := w.start(t.Context(), w.render())
			w.endJob(w.awaitJob("hook-two", ""), false)
			o := w.did(w.fold(done()), helmspec.NextNever, notUpgraded)
			require.Regexp(t, `with chart app@1.0.0: pre-upgrade hooks failed: hook app/templates/hook.yaml: .*hook-two.*BackoffLimitExceeded`, o.err)
			require.Empty(t, o.changes())
			require.Equal(t, "hello", w.config("app").Data["greeting"])

			w.edit("upgrade: {disableHooks: true}")
			w.did(w.run(), atInterval, upgraded)
		})
	}
}

func TestTests(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), `
values: {tests: [smoke, slow]}
test: {enable: true, filters: [{name: slow, exclude: true}]}
upgrade: {remediation: {remediateLastFailure: true}}`)
	w.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: NAMESPACE}}")
	test := func(job *stages.Job, exitCode int32) outcome {
		done := w.start(t.Context(), job)
		w.endPod("smoke", exitCode)
		return done()
	}
	job := w.render()
	w.did(test(job, 0), atInterval, installed, helmv2.TestSucceededReason)
	o := w.did(w.apply(job), atInterval, installed, helmv2.TestSucceededReason)
	require.Zero(t, o.writes, "a second delivery does not run them again")
	require.Equal(t, "True TestSucceeded", o.condition("Ready"))
	require.Contains(t, o.Actions[1].Message, "1 test hook completed successfully")
	require.False(t, w.exists(&corev1.Pod{ObjectMeta: w.meta("slow")}))
	require.Contains(t, w.helm("get", "hooks", "app"), "name: slow")
	require.Zero(t, w.did(w.run(), atInterval).writes)

	w.edit("values: {greeting: two}")
	o = w.did(w.fold(test(w.render(), 3)), helmspec.NextNever, upgraded, helmv2.TestFailedReason, rolledBack)
	require.Regexp(t, `hook app/templates/tests.yaml: .*smoke.*container main exited with 3`, o.err)
	require.Equal(t, "hello", w.config("app").Data["greeting"])

	w.edit("test: {ignoreFailures: true}")
	o = w.did(w.fold(test(w.render(), 3)), atInterval, upgraded, helmv2.TestFailedReason)
	require.Equal(t, "True UpgradeSucceeded", o.condition("Ready"))
	require.Equal(t, "False TestFailed", o.condition("TestSuccess"))
	require.Zero(t, w.did(w.run(), atInterval).writes)
}

func TestWaiting(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{"templates/job.yaml": `
apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Values.greeting }} }
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}`}), "timeout: 10ms")
	require.ErrorContains(t, w.did(w.run(), helmspec.NextNever, notInstalled).err, "timeout waiting for: [Job/"+w.namespace+"/hello status: 'InProgress'")

	w.edit("upgrade: {disableWait: true}")
	w.did(w.run(), atInterval, upgraded)

	w.edit("{values: {greeting: fails}, upgrade: {disableWait: false, timeout: 1h}}")
	done := w.start(t.Context(), w.render())
	w.endJob(w.awaitJob("fails", ""), false)
	require.ErrorContains(t, w.did(w.fold(done()), helmspec.NextNever, notUpgraded).err, "failed early due to stalled resources")

	w.edit("{values: {greeting: runs}, upgrade: {disableWaitForJobs: true}}")
	done = w.start(t.Context(), w.render())
	running := w.awaitJob("runs", "")
	running.Status.StartTime = new(metav1.Now())
	require.NoError(t, plane.Client.Status().Update(t.Context(), running))
	w.did(w.fold(done()), atInterval, upgraded)

	w.edit(`{values: {greeting: judged}, healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "true", failed: "data.greeting == 'judged'"}]}`)
	require.ErrorContains(t, w.did(w.run(), helmspec.NextNever, notUpgraded).err, "spec.healthCheckExprs[0].failed is true")
}
