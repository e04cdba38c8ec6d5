package e2e

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestADeletedNamespaceComesBack(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: NS-shop}}",
		"app/a.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: NS-shop}}",
	})
	team.create(kustomization("app"))
	team.awaitReady("app")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team.expand("NS-shop")}}
	a := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: "a"}}

	// The test does the work of the namespace controller.
	must(t, team.Client.Delete(t.Context(), namespace))
	team.remove(a)
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "Namespace/NS-shop is being deleted")
	require.False(t, team.exists(namespace))
	namespace.Spec.Finalizers = nil
	must(t, team.Client.SubResource("finalize").Update(t.Context(), namespace))

	team.awaitReady("app")
	require.True(t, team.exists(a))
}

func TestACustomResourceComesBackWithItsCRD(t *testing.T) {
	const cart = "{apiVersion: NS.example/v1, kind: Cart, metadata: {name: a, namespace: NS, labels: {colour: blue}}}"
	team := newTeam(t, shared, files{"crds/crd.yaml": chartCRD, "app/cart.yaml": cart})
	team.create(kustomization("crds"))
	team.create(kustomization("app", "dependsOn: [{name: crds}]"))
	team.awaitReady("app")

	team.patch(team.kustomization("crds"), "spec: {suspend: true}")
	crds := team.awaitReady("crds")
	team.remove(team.parse(chartCRD))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "Cart")
	team.patch(crds, "spec: {suspend: false}")
	team.awaitReady("app")
	restored := team.parse(cart)
	require.True(t, team.exists(restored))

	t.Log("and is watched again")
	team.patch(restored, "metadata: {labels: {colour: red}}")
	team.await(restored, func() bool { return restored.GetLabels()["colour"] == "blue" })
}

func TestACommitUndoesWhatKubectlAdded(t *testing.T) {
	team := teamOfLetters(t, shared)
	team.push(files{
		"app/child.yaml": kustomization("child", "suspend: true"),
		"app/web.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: NS}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}`,
	})
	child := team.kustomization("child")
	team.await(child, func() bool { return child.Status.Conditions == nil && len(child.Finalizers) > 0 })
	team.reconcile("app")

	web := &appsv1.Deployment{ObjectMeta: team.named("web")}
	setEnv := `{"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "DEBUG", "value": "1"}]}]}}}}`
	must(t, team.Client.Patch(t.Context(), web, client.RawPatch("application/strategic-merge-patch+json", []byte(setEnv)), client.FieldOwner("kubectl-set")))
	must(t, team.Client.Patch(t.Context(), child, team.mergePatch("spec: {targetNamespace: other}"), client.FieldOwner("kubectl-edit")))
	team.pushAndRun(unread())

	web = &appsv1.Deployment{ObjectMeta: team.named("web")}
	child = team.kustomization("child")
	require.True(t, team.exists(web) && team.exists(child))
	require.Empty(t, web.Spec.Template.Spec.Containers[0].Env)
	require.Empty(t, child.Spec.TargetNamespace)
}
