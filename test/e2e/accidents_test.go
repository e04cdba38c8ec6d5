package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

const pruneAnnotation = "kustomize.toolkit.fluxcd.io/prune"

// awaitEvent waits for an Event in a namespace.
func (e *team) awaitEvent(namespace, reason, text string) {
	e.t.Helper()
	events, err := e.Client.Watch(patience(e.t), &corev1.EventList{}, client.InNamespace(namespace))
	must(e.t, err)
	defer events.Stop()
	for change := range events.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok && event.Reason == reason && strings.Contains(event.Message, e.expand(text)) {
			return
		}
	}
	e.t.Fatalf("no Event %s says %q", reason, text)
}

func TestLosingTheCRDDeletesNoWorkload(t *testing.T) {
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	app := team.awaitReady("app")
	must(t, own.server.Stop(syscall.SIGTERM))

	crd := team.parse("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: kustomizations.kustomize.toolkit.fluxcd.io}}")
	must(t, team.Client.Delete(t.Context(), crd))
	team.await(app, func() bool { return app.DeletionTimestamp != nil })
	own.wantExit(t, 1, "it is being deleted", "install")

	own.serve(t, "--data-dir", own.dataDir)
	team.awaitEvent(team.namespace, "LeftInPlace", "Kustomization/NS/app goes only because the CustomResourceDefinition")
	must(t, team.AwaitGone(t.Context(), crd))
	team.wantConfigMaps("a=1")
	own.run(t, "install")
}

func TestLosingTheNamespaceDeletesNothingOutsideIt(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS-workloads}}")
	team.create(kustomization("app", "targetNamespace: NS-workloads"))
	app := team.awaitReady("app")

	must(t, team.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team.namespace}}))
	team.remove(app) // as the namespace controller would
	workload := team.configMap("a")
	workload.Namespace = team.expand("NS-workloads")
	require.True(t, team.exists(workload))
	team.awaitEvent(metav1.NamespaceDefault, "LeftInPlace", "Kustomization/NS/app goes only because the Namespace NS is deleted")
}

func TestDeletingARootByHandIsHeld(t *testing.T) {
	for name, release := range map[string]func(*team) []string{
		"until it is approved": func(e *team) []string {
			e.run(e.t, "approve", e.expand("NS/root"))
			return nil
		},
		"until it is suspended": func(e *team) []string {
			e.patch(e.kustomization("root"), "spec: {suspend: true}")
			return []string{"a=1"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"root/root.yaml": kustomization("root"), "root/a.yaml": configMap("a", "1")})
			team.create(kustomization("root"))
			root := team.awaitReady("root")
			must(t, team.Client.Delete(t.Context(), root))
			team.await(root, func() bool { return isTrue(root.Status.Conditions, api.DeletionsHeldCondition) })
			team.wantConfigMaps("a=1")

			left := release(team)
			must(t, team.AwaitGone(t.Context(), root))
			team.wantConfigMaps(left...)
		})
	}
}

const reconcileAnnotation = "kustomize.toolkit.fluxcd.io/reconcile"

func TestForceWaitsForApprovalToReplaceAClaim(t *testing.T) {
	immutable := func(value string) string {
		return strings.Replace(configMap("a", value), "kind: ConfigMap", "kind: ConfigMap\nimmutable: true", 1)
	}
	team := newTeam(t, shared, files{"app/claim.yaml": claim, "app/a.yaml": immutable("1")})
	team.create(kustomization("app", "force: true"))
	team.awaitReady("app")
	volume := &corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")}
	team.patch(volume, "metadata: {finalizers: null}") // no controller here would remove the protection
	first := volume.UID

	team.push(files{"app/claim.yaml": strings.Replace(claim, "ReadWriteOnce", "ReadWriteMany", 1), "app/a.yaml": immutable("2")})
	team.awaitHeld("app", "PersistentVolumeClaim/NS/data")
	team.wantConfigMaps("a=2")
	require.Contains(t, team.run(t, "approve", team.expand("NS/app"), "--dry-run"), "revision main@")
	team.reconcile("app")
	team.awaitHeld("app", "PersistentVolumeClaim/NS/data")
	require.True(t, team.exists(volume))
	require.Equal(t, first, volume.UID)
	require.Equal(t, "disabled", volume.Annotations[reconcileAnnotation], "or else Flux would replace it")

	t.Log("an undo takes the mark back")
	team.push(files{"app/claim.yaml": claim})
	require.Nil(t, team.awaitReady("app").Status.Deletions)
	volume = &corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")}
	require.True(t, team.exists(volume))
	require.NotContains(t, volume.Annotations, reconcileAnnotation)

	team.push(files{"app/claim.yaml": strings.Replace(claim, "ReadWriteOnce", "ReadWriteMany", 1)})
	team.awaitHeld("app", "PersistentVolumeClaim/NS/data")
	team.approve("app")
	require.True(t, team.exists(volume))
	require.Equal(t, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, volume.Spec.AccessModes)
}

func TestForceDeletesNothingThatItCouldNotCreateAgain(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: NS}, spec: {ports: [{port: 80}], clusterIP: None}}"
	team := newTeam(t, shared, files{"app/claim.yaml": claim, "app/a.yaml": configMap("a", "1"), "app/web.yaml": service})
	team.create(kustomization("app", "force: true"))
	team.awaitReady("app")
	volume := team.unprotectClaim()

	team.push(files{"app/a.yaml": strings.Replace(configMap("a", "2"), "value", "'a key'", 1)})
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "ConfigMap/NS/a dry-run failed")
	team.wantConfigMaps("a=1")

	team.push(files{"app/a.yaml": configMap("a", "1"), "app/claim.yaml": strings.Replace(claim, "ReadWriteOnce", "ReadWriteOnec", 1)})
	require.Nil(t, team.awaitNotReady("app", meta.ReconciliationFailedReason, "ReadWriteOnec").Status.Deletions)
	require.Equal(t, volume, team.claimUID())

	team.push(files{"app/claim.yaml": claim, "app/web.yaml": strings.Replace(service, "None", "10.0.0.213", 1)})
	run := team.awaitReady("app").Status.LastFinishedRun
	require.Contains(t, team.run(t, "log", "--data-dir", team.dataDir, run), team.expand("force deleted Service/NS/web"))
}

func TestARollbackKeepsAnObjectThatMovedIn(t *testing.T) {
	team := newTeam(t, shared, files{"from/a.yaml": configMap("a", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1")})
	team.create(kustomization("from"))
	team.create(kustomization("to"))
	team.awaitReady("from")
	before := team.awaitReady("to").Status.LastFinishedRun
	wantOwner := team.keeps("x")
	team.push(files{"to/x.yaml": configMap("x", "1"), "to/new.yaml": configMap("new", "1")}, "from/x.yaml")
	wantOwner("to")
	team.awaitPruned("from")

	team.run(t, "rollback", "--data-dir", team.dataDir, before)
	to := team.kustomization("to")
	team.await(to, func() bool {
		return to.Status.Rollback != nil && isTrue(to.Status.Conditions, api.DeletionsHeldCondition) && isTrue(to.Status.Conditions, meta.ReadyCondition)
	})
	team.wantConfigMaps("a=1", "b=1", "x=1")
}

func TestAKubeconfigDoesNotHideSluicesOwnCluster(t *testing.T) {
	const remote = "kubeConfig: {secretRef: {name: remote}}"
	crd, err := os.ReadFile("../../deploy/crds/buckets.source.toolkit.fluxcd.io.yaml")
	must(t, err)
	team := newTeam(t, shared, files{"from/a.yaml": configMap("a", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1")})
	_, err = team.repository.Commit(gitserver.Change{Message: "Add a CRD", Files: map[string]string{"to/crd.yaml": string(crd)}})
	must(t, err)
	team.push(files{"README.md": "text"})
	kubeconfig, err := os.ReadFile(team.Kubeconfig)
	must(t, err)
	team.giveKubeconfig("value", string(kubeconfig))
	team.create(kustomization("from"))
	team.create(kustomization("to", remote, "dependsOn: [{name: from}]"))
	team.awaitReady("to")

	t.Log("an object that moves there is not deleted on the way")
	wantOwner := team.keeps("x")
	team.push(files{"to/x.yaml": configMap("x", "1")}, "from/x.yaml")
	wantOwner("to")

	t.Log("Sluice's own CRD is neither applied nor deleted")
	team.remove(team.awaitReady("to"))
	installed := team.parse("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: buckets.source.toolkit.fluxcd.io}}")
	require.True(t, team.exists(installed))
	require.NotContains(t, installed.GetLabels(), "kustomize.toolkit.fluxcd.io/name")
}

func TestAnObjectIsContestedAcrossTwoKubeconfigsOfOneCluster(t *testing.T) {
	team := newTeam(t, shared, files{"here/a.yaml": configMap("a", "1"), "here/x.yaml": configMap("x", "here"), "there/x.yaml": configMap("x", "there")})
	kubeconfig, err := os.ReadFile(team.Kubeconfig)
	must(t, err)
	team.giveKubeconfig("value", string(kubeconfig))
	team.create(kustomization("here"))
	here := team.awaitReady("here")
	team.create(kustomization("there", "kubeConfig: {secretRef: {name: remote}}"))

	require.Equal(t, []string{team.expand("NS/here")}, team.awaitReady("there").Status.Rivals)
	team.await(here, func() bool { return len(here.Status.Rivals) == 1 })
	team.wantConfigMaps("a=1", "x=here")
}

func TestAnObjectMovesBetweenTwoSourcesOfOneRepository(t *testing.T) {
	team := newTeam(t, shared, files{"from/a.yaml": configMap("a", "1"), "from/x.yaml": configMap("x", "1"), "to/b.yaml": configMap("b", "1")})
	first := team.source()
	require.True(t, team.exists(first))
	must(t, team.Client.Create(t.Context(), &sourcev1.GitRepository{ObjectMeta: team.named("second"), Spec: first.Spec}))
	team.create(kustomization("from"))
	team.create(strings.Replace(kustomization("to"), "name: repo", "name: second", 1))
	team.awaitReady("from")
	team.awaitReady("to")
	wantOwner := team.keeps("x")

	team.push(files{"to/x.yaml": configMap("x", "1")}, "from/x.yaml") // only the first source is told
	wantOwner("to")
	team.wantInventory(team.awaitPruned("from"), "NS_a__ConfigMap")
}

func TestTheMoveOfAnObjectThatIsNeverRewrittenEnds(t *testing.T) {
	seed := strings.Replace(configMap("x", "1"), "namespace: NS", "namespace: NS, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}", 1)
	team := newTeam(t, shared, files{"from/a.yaml": configMap("a", "1"), "from/x.yaml": seed, "to/b.yaml": configMap("b", "1"), "to/c.yaml": configMap("c", "1")})
	team.create(kustomization("from"))
	team.create(kustomization("to"))
	team.awaitReady("from")
	team.awaitReady("to")
	wantOwner := team.keeps("x")

	team.push(files{"to/x.yaml": seed}, "from/x.yaml")
	wantOwner("to")
	team.wantInventory(team.awaitPruned("from"), "NS_a__ConfigMap")
	team.push(nil, "to/x.yaml")
	team.awaitPruned("to")
	team.wantConfigMaps("a=1", "b=1", "c=1")
}

func TestAPrunedObjectIsListedUntilItHasGone(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/slow.yaml": configMap("slow", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.patch(team.configMap("slow"), "metadata: {finalizers: [example.com/slow]}")
	want := []kustomizev1.ResourceRef{{ID: team.expand("NS_slow__ConfigMap"), Version: "v1"}}

	team.push(nil, "app/slow.yaml")
	require.Equal(t, want, team.awaitReady("app").Status.Terminating)
	app := team.reconcile("app")
	require.Equal(t, want, app.Status.Terminating)

	team.patch(team.configMap("slow"), "metadata: {finalizers: null}")
	team.await(app, func() bool { return len(app.Status.Terminating) == 0 })
}

func TestAHeldObjectIsMarkedSoThatFluxSparesIt(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	a := team.configMap("a")

	team.push(files{"app/README": ""}, "app/a.yaml", "app/b.yaml")
	team.awaitHeld("app", "ConfigMap/NS/a", "ConfigMap/NS/b")
	require.True(t, team.exists(a))
	require.Equal(t, "disabled", a.Annotations[pruneAnnotation])

	t.Log("the mark goes when the object is rendered again")
	team.push(files{"app/a.yaml": configMap("a", "1")})
	team.awaitHeld("app", "ConfigMap/NS/b")
	a = team.configMap("a")
	require.True(t, team.exists(a))
	require.NotContains(t, a.Annotations, pruneAnnotation)

	t.Log("and it does not outlast an approval")
	team.approve("app")
	team.wantConfigMaps("a=1")
}
