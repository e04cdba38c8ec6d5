package release_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

const (
	adopted  = "ReleaseAdopted"
	unlocked = "PendingRelease"
)

func TestAdoptionFromTheCLI(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {greeting: hi, replicas: 3}, upgrade: {remediation: {remediateLastFailure: true}}}")
	w.helm("install", "app", "./app")
	w.helm("upgrade", "app", "./app", "--set", "greeting=hi,replicas=3")
	o := w.did(w.run(), atInterval, adopted)
	require.Zero(t, o.writes)
	require.Equal(t, []string{"2 deployed", "1 superseded"}, o.history())
	require.Equal(t, "True UpgradeSucceeded", o.condition("Ready"))
	require.Len(t, o.Status.Inventory.Entries, 1)
	setting := read(w, o.job, stages.AnswersSlot).Setting
	require.True(t, setting.Revision == 2 && setting.Upgrade, "the render shows what is deployed")
	w.did(w.run(), atInterval)

	w.edit("values: {greeting: ours}")
	w.did(w.run(), atInterval, upgraded)

	// The CLI copies Sluice's labels to its own revisions, where they must not count.
	w.helm("upgrade", "app", "./app", "--force-conflicts", "--set", "greeting=by hand")
	w.did(w.run(), atInterval, upgraded)
	require.Equal(t, "ours", w.config("app").Data["greeting"])
	w.helm("rollback", "app", "3", "--force-conflicts")
	require.Zero(t, w.did(w.run(), atInterval, adopted).writes)
}

func TestAdoptionOfAnOCIChart(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	w.helm("install", "app", "./app")
	w.artifact = "1.0.0@sha256:" + strings.Repeat("a", 64)
	w.did(w.run(), atInterval, adopted)
	w.did(w.run(), atInterval)

	w.artifact = "1.0.0@sha256:" + strings.Repeat("b", 64) // the tag was pushed again
	history := w.did(w.run(), atInterval, upgraded).Status.History
	require.Equal(t, "1.0.0+bbbbbbbbbbbb", history[0].ChartVersion)
	require.Equal(t, []string{"sha256:" + strings.Repeat("b", 64), "sha256:" + strings.Repeat("a", 64)}, []string{history[0].OCIDigest, history[1].OCIDigest})
}

func TestFailedFirstUpgradeRestoresWhatWasFound(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {greeting: two, broken: true}, upgrade: {remediation: {remediateLastFailure: true}}}")
	w.helm("install", "app", "./app")
	w.did(w.run(), helmspec.NextNever, notUpgraded, rolledBack)
	require.Equal(t, "hello", w.config("app").Data["greeting"])
}

func TestReleaseOfAnotherChartIsNotUninstalled(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "upgrade: {disableTakeOwnership: true}")
	w.helm("install", "app", "./app")
	w.chart["Chart.yaml"] = "{apiVersion: v2, name: other, version: 1.0.0}"
	w.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: NAMESPACE}}")
	w.edit("values: {extra: [theirs]}")
	w.did(w.run(), helmspec.NextRetry, notUpgraded)
	w.did(w.run(), helmspec.NextRetry, notUpgraded)
	require.Equal(t, []string{"app.v1 deployed"}, w.records(w.namespace))
}

func TestReleaseInAnotherNamespaceIsLeftAlone(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{releaseName: app, targetNamespace: default}")
	w.helm("install", "app", "./app")
	require.ErrorContains(t, w.did(w.run(), helmspec.NextRetry).err, "release app is installed in the namespace "+w.namespace+", not default")
	require.Equal(t, []string{"app.v1 deployed"}, w.records(w.namespace))
}

func TestADeletedRecordDoesNotReplayThePast(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: two}")
	w.did(w.run(), atInterval, helmv2.UpgradeSucceededReason)
	require.NoError(t, plane.Client.Delete(t.Context(), &corev1.Secret{ObjectMeta: w.meta("sh.helm.release.v1.app.v2")}))
	w.did(w.run(), atInterval, helmv2.UpgradeSucceededReason)
}

func TestAdoptionLooksAtWhatPostRenderersDo(t *testing.T) {
	patched := func(value string) string {
		return `postRenderers: [{kustomize: {patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {greeting: ` + value + `}}'}]}}]`
	}
	for name, test := range map[string]struct {
		spec, plugin string
		reflected    bool
	}{
		"a patch that it has":       {spec: patched("hello"), reflected: true},
		"a patch that it lacks":     {spec: patched("patched")},
		"a label that it lacks":     {spec: "commonMetadata: {labels: {a: b}}"},
		"a plug-in's edit":          {spec: "{}", plugin: "blue"},
		"the deletion of an object": {spec: `{values: {extra: [gone]}, postRenderers: [{kustomize: {patches: [{patch: '{$patch: delete, apiVersion: v1, kind: ConfigMap, metadata: {name: gone}}'}]}}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, appChart("1.0.0", nil), test.spec)
			w.plugin = test.plugin
			if w.object.Spec.Values == nil {
				w.helm("install", "app", "./app")
			} else {
				w.helm("install", "app", "./app", "--set-json", string(w.object.Spec.Values.Raw))
			}
			if test.reflected {
				w.did(w.run(), atInterval, adopted)
			} else {
				w.did(w.run(), helmspec.NextRender, adopted)
				w.did(w.run(), atInterval, upgraded)
			}
			require.Zero(t, w.did(w.run(), atInterval).writes)
		})
	}
}

// The status is helm-controller's, and the record has no label of Sluice's.
func TestAdoptionFromHelmController(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "commonMetadata: {labels: {a: b}}")
	w.did(w.run(), atInterval, installed)
	record := &corev1.Secret{ObjectMeta: w.meta("sh.helm.release.v1.app.v1")}
	unmark := `metadata: {labels: {sluice.gitops/revision: null, sluice.gitops/owner: null, sluice.gitops/run: null, sluice.gitops/action: null, sluice.gitops/shape: null}}`
	w.patch(record, unmark)
	require.Zero(t, w.did(w.run(), atInterval).writes)

	w.object.Status.HelmReleaseStatus = helmv2.HelmReleaseStatus{}
	require.Equal(t, []string{"1 deployed"}, w.did(w.run(), atInterval, adopted).history(), "the status was lost")

	w.patch(record, unmark)
	w.edit("commonMetadata: null")
	w.did(w.run(), atInterval, upgraded)
}

func TestSecondDeliveryDoesNothingMore(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	for _, reason := range []string{installed, upgraded} {
		job := w.render()
		first := w.did(w.deliver(t.Context(), job), atInterval, reason)
		second := w.did(w.apply(job), atInterval, reason)
		require.Zero(t, second.writes)
		require.Equal(t, first.Status.History, second.Status.History)
		require.Zero(t, w.did(w.apply(job), atInterval).writes)
		w.request(helmv2.ForceRequestAnnotation)
	}
}

// kill ends a delivery while it waits for a hook, with no chance to say anything.
func (w *world) kill(job *stages.Job, hook string) *batchv1.Job {
	ctx, cancel := context.WithCancel(w.Context())
	done := w.start(ctx, job)
	running := w.awaitJob(hook, "")
	w.trouble.Store(new(func(*http.Request) error { return errors.New("killed") }))
	cancel()
	require.ErrorIs(w, done().err, context.Canceled)
	w.trouble.Store(nil)
	return running
}

func TestKilledInstallIsRepeatedWithItsHooks(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {hook: post-install}")
	job := w.render()
	first := w.kill(job, "hook-hello")
	require.Equal(t, []string{"app.v1 pending-install"}, w.records(w.namespace))

	done := w.start(t.Context(), job)
	w.endJob(w.awaitJob("hook-hello", first.UID), true)
	require.Zero(t, w.did(w.fold(done()), atInterval, unlocked, installed).Status.Failures)
	require.Equal(t, []string{"app.v1 failed", "app.v2 deployed"}, w.records(w.namespace))
}

func TestKilledUpgradeIsRepeated(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: two, hook: pre-upgrade}")
	job := w.render()
	first := w.kill(job, "hook-two")
	require.Equal(t, []string{"app.v1 deployed", "app.v2 pending-upgrade"}, w.records(w.namespace))

	w.did(w.apply(job), helmspec.NextRender, unlocked)
	done := w.start(t.Context(), w.render())
	w.endJob(w.awaitJob("hook-two", first.UID), true)
	o := w.did(w.fold(done()), atInterval, upgraded)
	require.Equal(t, []string{"3 deployed", "2 failed", "1 superseded"}, o.history())
	require.Zero(t, o.Status.Failures+o.Status.UpgradeFailures)
}

func TestKilledRollbackIsRepeated(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {hook: pre-rollback}, upgrade: {remediation: {remediateLastFailure: true}}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: two, broken: true}")
	job := w.render()
	first := w.kill(job, "hook-hello")

	done := w.start(t.Context(), job)
	w.endJob(w.awaitJob("hook-hello", first.UID), true)
	require.EqualValues(t, 1, w.did(w.fold(done()), helmspec.NextNever, notUpgraded, unlocked, rolledBack).Status.UpgradeFailures)
	require.Equal(t, "hello", w.config("app").Data["greeting"])
}

func TestKilledUninstallIsFinished(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {hook: post-delete}")
	w.did(w.run(), atInterval, installed)
	job := w.finalization()
	first := w.kill(job, "hook-hello")
	require.Equal(t, []string{"app.v1 uninstalling"}, w.records(w.namespace))

	done := w.start(t.Context(), job)
	w.endJob(w.awaitJob("hook-hello", first.UID), true)
	w.did(w.fold(done()), helmspec.NextNever, removed)
	require.Empty(t, w.records(w.namespace))
}

func TestReleaseThatNoStatusNamesIsUninstalled(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {hook: post-install}")
	w.kill(w.render(), "hook-hello")
	w.edit("{releaseName: renamed, values: {greeting: two}}")
	w.kill(w.render(), "hook-two")
	require.Equal(t, []string{"renamed.v1 pending-install"}, w.records(w.namespace))

	w.did(w.apply(w.finalization()), helmspec.NextNever, removed)
	require.Empty(t, w.records(w.namespace))
	require.Nil(t, w.config("app"))
}

func TestShutdownIsNoFailure(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {hook: pre-install}")
	ctx, cancel := context.WithCancel(t.Context())
	job := w.render()
	done := w.start(ctx, job)
	first := w.awaitJob("hook-hello", "")
	cancel()
	require.Equal(t, context.Canceled, done().err)
	require.Equal(t, []string{"app.v1 failed"}, w.records(w.namespace), "it leaves no lock")

	done = w.start(t.Context(), job)
	w.endJob(w.awaitJob("hook-hello", first.UID), true)
	o := w.did(w.fold(done()), atInterval, installed)
	require.Zero(t, o.Status.Failures)
	require.Equal(t, []string{"ConfigMap/app created"}, o.changes())
}

func TestOvertakenRunWritesNoMore(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {hook: pre-install}")
	old := w.render()
	w.admit(nil)
	o := w.deliver(t.Context(), old)
	require.ErrorIs(t, o.err, stages.ErrSuperseded)
	require.Zero(t, o.writes)

	done := w.start(t.Context(), w.render())
	hook := w.awaitJob("hook-hello", "")
	w.admit(nil)
	w.endJob(hook, true)
	require.ErrorIs(t, done().err, stages.ErrSuperseded)
	require.Nil(t, w.config("app"))
}

func TestLockOfAnotherClient(t *testing.T) {
	for name, end := range map[string]func(*world){
		"ends with the timeout": func(w *world) { w.edit("upgrade: {timeout: 1ms, disableWait: true}") },
		"yields to force":       func(w *world) { w.request(helmv2.ForceRequestAnnotation) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, appChart("1.0.0", nil), "{}")
			w.did(w.run(), atInterval, installed)
			helm := w.helmCommand("upgrade", "app", "./app", "--set", "hook=pre-upgrade")
			require.NoError(t, helm.Start())
			w.awaitJob("hook-hello", "")
			o := w.did(w.run(), helmspec.NextRetry)
			require.ErrorContains(t, o.err, "another client may still be working on it")
			require.Zero(t, o.writes)

			require.NoError(t, helm.Process.Kill())
			require.Error(t, helm.Wait())
			end(w)
			w.did(w.run(), atInterval, unlocked, upgraded)
		})
	}
}

func TestQuietLockEndsOnceNothingIsAwaited(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "timeout: 1h")
	w.helm("install", "app", "./app")
	records := storage.Init(driver.NewSecrets(kubernetes.NewForConfigOrDie(plane.Config).CoreV1().Secrets(w.namespace)))
	record, err := records.Last("app")
	require.NoError(t, err)
	pending, _ := record.(*releasev1.Release)
	pending.Info.Status, pending.Info.LastDeployed = common.StatusPendingInstall, time.Now().Add(-time.Minute)
	require.NoError(t, records.Update(pending))

	require.NoError(t, plane.Client.Delete(t.Context(), w.config("app")))
	require.Equal(t, "False PendingRelease", w.did(w.run(), helmspec.NextRetry).condition("Ready"))
	w.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: NAMESPACE}}")
	w.did(w.run(), atInterval, unlocked, installed)
}

func TestKilledUninstallOfARemediationIsFinished(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {broken: true, hook: pre-delete}, install: {remediation: {retries: 1}}}")
	w.kill(w.render(), "hook-hello")
	require.Equal(t, []string{"app.v1 uninstalling"}, w.records(w.namespace))
	w.edit("{values: {broken: false}, uninstall: {disableHooks: true}}")
	w.did(w.run(), atInterval, removed, installed)
}

func TestUninstallOfAnotherClientIsNotFinished(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {hook: pre-delete}, uninstall: {disableHooks: true}}")
	w.did(w.run(), atInterval, installed)
	running := w.config("app").UID
	helm := w.helmCommand("uninstall", "app")
	require.NoError(t, helm.Start())
	w.awaitJob("hook-hello", "")
	require.NoError(t, helm.Process.Kill())
	require.Error(t, helm.Wait())

	o := w.did(w.run(), helmspec.NextRetry)
	require.ErrorContains(t, o.err, "helm rollback")
	require.Zero(t, o.writes)

	w.helm("rollback", "app", "1", "--force-conflicts")
	w.did(w.run(), atInterval, adopted)
	require.Equal(t, running, w.config("app").UID)
}

func TestUninstallForAMoveThatWasTakenBackIsNotFinished(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {hook: pre-delete}")
	w.did(w.run(), atInterval, installed)
	w.edit("releaseName: mistyped")
	w.kill(w.render(), "hook-hello")
	w.edit("{releaseName: null, uninstall: {disableHooks: true}}")
	require.ErrorContains(t, w.did(w.run(), helmspec.NextRetry).err, "helm rollback app 1 -n "+w.namespace)
	require.NotNil(t, w.config("app"))

	w.helm("uninstall", "app", "--no-hooks")
	w.did(w.run(), atInterval, installed)
}

// A rollback to it would look like a change of the chart's name, which uninstalls.
func TestRevisionOfAnotherChartIsNoRollbackTarget(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {broken: true}, upgrade: {remediation: {retries: 1}}}")
	w.helm("install", "app", "./app")
	w.chart["Chart.yaml"] = "{apiVersion: v2, name: other, version: 1.0.0}"
	require.Error(t, w.helmCommand("upgrade", "app", "./app", "--set", "broken=true").Run())
	w.did(w.run(), helmspec.NextNever, notUpgraded)
	w.did(w.run(), helmspec.NextNever)
	require.Equal(t, []string{"app.v1 deployed", "app.v2 failed", "app.v3 failed"}, w.records(w.namespace))
}

func TestRevisionWithADescriptionIsARollbackTarget(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {greeting: two, broken: true}, upgrade: {remediation: {remediateLastFailure: true}}}")
	w.helm("install", "app", "./app", "--description", "by hand")
	w.did(w.run(), helmspec.NextNever, notUpgraded, rolledBack)
}

func TestEmptyListOfPostRenderersCausesNoUpgrade(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	w.helm("install", "app", "./app")
	w.did(w.run(), atInterval, adopted)
	w.patch(w.object, "spec: {postRenderers: []}")
	ofFlux := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("[]\n")))
	w.object.Status.ObservedPostRenderersDigest = ofFlux
	o := w.did(w.run(), atInterval)
	require.Zero(t, o.writes)
	require.Equal(t, ofFlux, o.Status.ObservedPostRenderersDigest)
}
