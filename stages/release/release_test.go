package release_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const (
	atInterval = helmspec.NextAtInterval
	installed  = helmv2.InstallSucceededReason
	upgraded   = helmv2.UpgradeSucceededReason
	removed    = helmv2.UninstallSucceededReason
)

func TestLifeOfARelease(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {extra: [steady, old]}, maxHistory: 2}")

	first := w.did(w.run(), atInterval, installed)
	require.Equal(t, []string{"ConfigMap/app created", "ConfigMap/old created", "ConfigMap/steady created"}, first.changes())
	require.Equal(t, w.namespace+"/app.v1 deployed; 3 created", first.summary)
	require.Equal(t, "Helm install succeeded for release "+w.namespace+"/app.v1 with chart app@1.0.0", first.Actions[0].Message)
	require.Equal(t, "True InstallSucceeded", first.condition("Ready"))
	require.Contains(t, first.Status.Inventory.Entries, helmv2.ResourceRef{ID: w.namespace + "_app__ConfigMap", Version: "v1"})
	require.Len(t, first.applied.Inventory, 3)
	require.Equal(t, "1 false", w.config("app").Data["revision"])
	require.Equal(t, "helm-controller", w.config("app").ManagedFields[0].Manager)
	require.Regexp(t, `app\s+`+w.namespace+`\s+1\s.*deployed\s+app-1.0.0`, w.helm("list"))

	again := w.did(w.run(), atInterval) // with another random value
	require.Zero(t, again.writes)
	require.Empty(t, again.applied.Actions)
	require.Equal(t, first.applied.Inventory, again.applied.Inventory)
	require.Equal(t, 1, read(w, again.job, stages.AnswersSlot).Setting.Revision)

	w.edit("values: {extra: [steady, new]}")
	second := w.did(w.run(), atInterval, upgraded)
	require.Equal(t, []string{"ConfigMap/app configured", "ConfigMap/new created", "ConfigMap/old deleted"}, second.changes())
	require.Equal(t, "2 true", w.config("app").Data["revision"])
	require.Zero(t, w.did(w.apply(w.admit(second.job.Payloads.Digests)), atInterval).writes, "a run that takes the render over")

	w.chart = appChart("1.1.0", nil)
	require.Equal(t, []string{"3 deployed", "2 superseded"}, w.did(w.run(), atInterval, upgraded).history())
	require.Regexp(t, `\n2 .*superseded\s+app-1.0.0.*\n3 .*deployed\s+app-1.1.0`, w.helm("history", "app"))
	require.Len(t, w.records(w.namespace), 2)

	last := w.did(w.apply(w.finalization()), helmspec.NextNever, removed)
	require.Equal(t, []string{"ConfigMap/app deleted", "ConfigMap/new deleted", "ConfigMap/steady deleted"}, last.changes())
	require.Empty(t, w.records(w.namespace))
	require.Nil(t, w.config("app"))
}

func TestInstallsWhatWasRecorded(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/NOTES.txt": "Kubernetes {{ .Capabilities.KubeVersion }}",
		"templates/secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: odd}, stringData: {a: "yes", b: "1.10", c: "a\n---\nb", z: "lines\n\n\n"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}, stringData: {z: "line\n"}}`,
	}), `
commonMetadata: {labels: {tier: web}}
postRenderers: [{kustomize: {patches: [{target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/patched", "value": "no"}]'}]}}]`)
	o := w.did(w.run(), atInterval, installed)

	manifest := w.helm("get", "manifest", "app")
	require.Contains(t, manifest, "# Source: app/templates/config.yaml\n")
	stored, err := ssautil.ReadObjects(strings.NewReader(manifest + w.helm("get", "hooks", "app")))
	require.NoError(t, err)
	require.ElementsMatch(t, read(w, o.job, stages.ObjectsSlot), stored)
	for name, want := range map[string]string{"odd": "lines\n\n\n", "hook": "line\n"} {
		secret := &corev1.Secret{ObjectMeta: w.meta(name)}
		require.True(t, w.exists(secret))
		require.Equal(t, want, string(secret.Data["z"]))
	}
	require.Contains(t, w.helm("get", "notes", "app"), "Kubernetes "+read(w, o.job, stages.AnswersSlot).Setting.KubeVersion)
}

func TestWhatCausesAnUpgrade(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "values: {big: 9007199254740993}")
	w.did(w.run(), atInterval, installed)
	for _, change := range []struct {
		what     string
		make     func()
		upgrades bool
	}{
		{"a setting of Helm's", func() { w.edit("{timeout: 2m, upgrade: {cleanupOnFail: true}}") }, false},
		{"a template within one version", func() { w.chart["templates/more.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}" }, false},
		{"commonMetadata", func() { w.edit("commonMetadata: {labels: {a: b}}") }, true},
		{"a post-renderer", func() { w.edit("postRenderers: [{kustomize: {images: [{name: a, newTag: b}]}}]") }, true},
		{"the removal of both", func() { w.edit("{postRenderers: null, commonMetadata: null}") }, true},
		{"a plug-in", func() { w.plugin = "blue" }, true},
		{"its configuration", func() { w.plugin = "green" }, true},
		{"its removal", func() { w.plugin = "" }, true},
		{"forceAt", func() { w.request(helmv2.ForceRequestAnnotation) }, true},
	} {
		t.Log(change.what)
		if change.make(); change.upgrades {
			w.did(w.run(), atInterval, upgraded)
		}
		require.Zero(t, w.did(w.run(), atInterval).writes)
	}
}

func TestRenderOfAnotherRevisionIsNotInstalled(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	first := w.did(w.run(), atInterval, installed)
	w.request(helmv2.ForceRequestAnnotation)
	stale := w.did(w.apply(w.admit(first.job.Payloads.Digests)), helmspec.NextRender)
	require.Zero(t, stale.writes)
	require.Equal(t, "Unknown Progressing", stale.condition("Ready"))
	require.NotEmpty(t, w.did(w.run(), atInterval, upgraded).Status.LastHandledForceAt, "the request has outlasted that run")
}

func TestPreserveValues(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{values: {greeting: kept}, upgrade: {preserveValues: true}}")
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: null, extra: [more]}")
	w.did(w.run(), atInterval, upgraded)
	require.Equal(t, "kept", w.config("app").Data["greeting"])
	require.JSONEq(t, `{"greeting": "kept", "extra": ["more"]}`, w.helm("get", "values", "app", "--output", "json"))
	w.did(w.run(), atInterval)
}

func TestChangedTarget(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	w.did(w.run(), atInterval, installed)

	storage := w.newNamespace()
	w.edit("storageNamespace: " + storage)
	w.did(w.run(), atInterval, removed, installed)
	require.Empty(t, w.records(w.namespace))
	require.Equal(t, []string{"app.v1 deployed"}, w.records(storage))

	w.edit("{releaseName: app, targetNamespace: NAMESPACE-new, install: {createNamespace: true}}")
	job := w.render()
	w.did(w.deliver(t.Context(), job), atInterval, removed, installed)
	require.Zero(t, w.did(w.apply(job), atInterval, installed).writes, "a second delivery leaves the successor alone")
	require.Nil(t, w.config("app"))
	require.True(t, w.exists(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace + "-new", Name: "app"}}))

	rename := func(name string) {
		w.chart["Chart.yaml"] = fmt.Sprintf("{apiVersion: v2, name: %s, version: 1.0.0}", name)
	}
	rename("second")
	w.did(w.run(), atInterval, removed, installed)
	w.edit("upgrade: {chartNameChangeStrategy: InPlaceUpdate}")
	rename("third")
	w.did(w.run(), atInterval, upgraded)
}

func TestUninstallOptions(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/keep.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}",
	}), "{values: {hook: pre-delete}, uninstall: {keepHistory: true, deletionPropagation: orphan, disableWait: true}}")
	w.did(w.run(), atInterval, installed)

	done := w.start(t.Context(), w.finalization())
	failed := w.awaitJob("hook-hello", "")
	w.endJob(failed, false)
	o := w.did(w.fold(done()), helmspec.NextRetry, helmv2.UninstallFailedReason)
	require.ErrorContains(t, o.err, "with chart app@1.0.0: hook app/templates/hook.yaml")
	require.NotEmpty(t, o.applied.Inventory)

	done = w.start(t.Context(), w.admit(nil))
	w.endJob(w.awaitJob("hook-hello", failed.UID), true)
	o = w.did(w.fold(done()), helmspec.NextNever, removed)
	require.Contains(t, o.summary, "[ConfigMap] kept")
	require.Nil(t, w.config("kept").DeletionTimestamp)
	require.Equal(t, []string{"orphan"}, w.config("app").Finalizers)
	require.Equal(t, []string{"app.v1 uninstalled"}, w.records(w.namespace))
}

func TestClientSideApply(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "install: {serverSideApply: false}")
	operations := func() (all []metav1.ManagedFieldsOperationType) {
		for _, entry := range w.config("app").ManagedFields {
			all = append(all, entry.Operation)
		}
		return all
	}
	w.did(w.run(), atInterval, installed)
	w.edit("values: {greeting: two}")
	require.Equal(t, []string{"ConfigMap/app configured"}, w.did(w.run(), atInterval, upgraded).changes())
	require.Equal(t, []metav1.ManagedFieldsOperationType{"Update"}, operations())

	w.patch(w.config("app"), "data: {foreign: x}")
	w.edit("{values: {greeting: three}, upgrade: {force: true}}")
	w.did(w.run(), atInterval, upgraded)
	require.NotContains(t, w.config("app").Data, "foreign")

	w.edit("{values: {greeting: four}, upgrade: {serverSideApply: enabled}}")
	w.did(w.run(), atInterval, upgraded)
	require.Equal(t, []metav1.ManagedFieldsOperationType{"Apply"}, operations())
}

func TestOwnershipOfExistingObjects(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "install: {disableTakeOwnership: true}")
	w.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: app, namespace: NAMESPACE}, data: {greeting: theirs}}")
	refused := w.did(w.run(), helmspec.NextRetry, helmv2.InstallFailedReason)
	require.ErrorContains(t, refused.err, "exists and cannot be imported")
	require.Zero(t, refused.Status.InstallFailures, "it made no revision")

	w.edit("install: null")
	require.Equal(t, []string{"ConfigMap/app configured"}, w.did(w.run(), atInterval, installed).changes())
	require.Equal(t, "hello", w.config("app").Data["greeting"])
}

func TestSluiceIsProtectedFromAChart(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{"templates/flux.yaml": `{{ if .Values.flux }}
{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }}-sluice } }
{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-controller, labels: {app.kubernetes.io/part-of: flux}}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: none}]}}
`}), "{values: {flux: true}, driftDetection: {mode: enabled}}")
	o := w.did(w.run(), atInterval, installed)
	require.Equal(t, []string{"Deployment/" + w.namespace + "/helm-controller"}, o.applied.Replaced)
	require.False(t, w.exists(w.parse("{apiVersion: apps/v1, kind: Deployment, metadata: {name: helm-controller, namespace: NAMESPACE}}")))

	own := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.stage.Namespace}}
	w.edit("values: {flux: false}")
	require.Equal(t, []string{"Namespace/" + own.Name}, w.did(w.run(), atInterval, upgraded).applied.Unpruned)
	w.edit("values: {flux: true}")
	w.did(w.run(), atInterval, upgraded)
	require.Contains(t, w.did(w.apply(w.finalization()), helmspec.NextNever, removed).summary, "Sluice runs in it")
	require.True(t, w.exists(own))
	require.Nil(t, own.DeletionTimestamp)
}

func TestServiceAccount(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "serviceAccountName: tenant")
	_, err := w.lookup().Run(t.Context(), w.fetch())
	require.ErrorContains(t, err, `User "system:serviceaccount:`+w.namespace+`:tenant" cannot list resource "secrets"`)

	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: NAMESPACE}, rules: [
		{apiGroups: [""], resources: [secrets], verbs: ["*"]}, {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch, delete]}]}`)
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: NAMESPACE},
		roleRef: {kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NAMESPACE}]}`)
	require.Eventually(t, func() bool { _, err := w.lookup().Run(t.Context(), w.fetch()); return err == nil }, time.Minute, 20*time.Millisecond)
	w.did(w.run(), atInterval, installed)

	w.edit("values: {broken: true}")
	require.ErrorContains(t, w.did(w.run(), helmspec.NextRetry, helmv2.UpgradeFailedReason).err, `cannot get resource "services"`)

	// The ServiceAccount itself has never existed, as if it had been deleted first.
	last := w.did(w.apply(w.finalization()), helmspec.NextNever, helmv2.UninstallFailedReason)
	require.Equal(t, []string{"ConfigMap/" + w.namespace + "/app"}, last.applied.Abandoned)
	require.NotNil(t, w.config("app"))
}

func TestKubeConfig(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "kubeConfig: {secretRef: {name: remote}}")
	_, err := w.lookup().Run(t.Context(), w.fetch())
	require.ErrorContains(t, err, `spec.kubeConfig.secretRef: secrets "remote" not found`)

	kubeconfig, err := os.ReadFile(plane.Kubeconfig)
	require.NoError(t, err)
	require.NoError(t, plane.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: w.meta("remote"), Data: map[string][]byte{"value": kubeconfig}}))
	require.Zero(t, w.did(w.run(), atInterval, installed).writes, "none goes through Sluice's own connection")
	require.NotNil(t, w.config("app"))
}

func TestAnUninstallMasksTheValuesOfItsHooks(t *testing.T) {
	const password = "Tr0ub4dor and 3"
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{"templates/leak.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {
  name: leak, annotations: {helm.sh/hook: pre-delete}, labels: {password: {{ quote .Values.password }} } } }`}), "valuesFrom: [{kind: Secret, name: values}]")
	w.secretValues = "password: " + password
	w.did(w.run(), atInterval, installed)
	o := w.did(w.apply(w.finalization()), helmspec.NextRetry, helmv2.UninstallFailedReason)
	said, err := json.Marshal([]any{o.Released, o.summary, o.err.Error()})
	require.NoError(t, err)
	require.Contains(t, string(said), `Invalid value: \"***\"`)
	require.NotContains(t, string(said), password)
}

func TestAnUninstallWaitsForAnObjectThatCannotBeRead(t *testing.T) {
	w := newWorld(t, appChart("1.0.0", nil), "{}")
	w.did(w.run(), atInterval, installed)
	w.trouble.Store(new(func(r *http.Request) error {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/configmaps/app") {
			return errors.New("the webhook is down")
		}
		return nil
	}))
	require.ErrorContains(t, w.did(w.apply(w.finalization()), helmspec.NextRetry, helmv2.UninstallFailedReason).err, "the webhook is down")
	require.Equal(t, []string{"app.v1 deployed"}, w.records(w.namespace))
	w.trouble.Store(nil)
	w.did(w.apply(w.admit(nil)), helmspec.NextNever, removed)
	require.Nil(t, w.config("app"))
}

func TestSecretsAreMasked(t *testing.T) {
	const password = "Tr0ub4dor and 3"
	w := newWorld(t, appChart("1.0.0", chartrepo.Files{
		"templates/leak.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: leak, labels: {password: {{ quote .Values.password }} } } }`,
	}), "valuesFrom: [{kind: Secret, name: values}]")
	w.secretValues = "password: " + password
	job := w.render()
	for range 2 { // the second delivery has the error from Helm's record
		o := w.did(w.deliver(t.Context(), job), helmspec.NextNever, helmv2.InstallFailedReason)
		said, err := json.Marshal([]any{o.Released, o.applied, o.summary, o.err.Error()})
		require.NoError(t, err)
		require.Contains(t, string(said), `Invalid value: \"***\"`)
		require.NotContains(t, string(said), password)
	}
}
