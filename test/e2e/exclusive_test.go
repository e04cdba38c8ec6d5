package e2e

import (
	"context"
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

// leadAsFlux holds the Lease of a Flux controller for an hour.
func (e *team) leadAsFlux(namespace, controller string) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: controller + "-leader-election"}}
	e.create(fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: %s}, spec: {holderIdentity: a-pod, leaseDurationSeconds: 3600, renewTime: %q}}",
		namespace, lease.Name, time.Now().UTC().Format(metav1.RFC3339Micro)))
	return lease
}

func TestServeWaitsForFlux(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}")
	team.create(kustomization("app"))
	team.leadAsFlux(team.namespace, "kustomize-controller") // a tenant's Lease stops nothing
	team.leadAsFlux("flux-system", "helm-controller")       // nor does a controller that Sluice leaves in place
	lease := team.leadAsFlux("flux-system", "kustomize-controller")

	own.serve(t, "--data-dir", own.dataDir, "--log-level", "debug")
	own.awaitLogged(t, "Flux's kustomize-controller, as a-pod (Lease flux-system/kustomize-controller-leader-election)")
	own.awaitLogged(t, "Starting workers")
	app := team.kustomization("app")
	require.True(t, team.exists(app))
	require.Empty(t, app.Finalizers)
	team.patch(lease, "spec: {holderIdentity: ''}")
	team.awaitReady("app")

	t.Log("Flux is started by mistake")
	lease = team.leadAsFlux("flux-system", "source-controller")
	own.awaitLogged(t, "Flux's source-controller")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	claim := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "flux-system", Name: "sluice-store"}}
	team.await(claim, func() bool { return claim.Spec.HolderIdentity == nil })
	team.wantConfigMaps("a=1")
	team.remove(lease)
	team.awaitReady("app")
	team.wantConfigMaps("a=2")
}

func TestServeWaitsForAServeWithAnotherStore(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")

	otherStore := t.TempDir()
	second, err := own.sluice.Serve(t.Context(), "--data-dir", otherStore)
	must(t, err)
	_, err = second.AwaitLine("sluice serve with another store on ")
	must(t, err)
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitReady("app")
	require.NotContains(t, own.run(t, "log", "--data-dir", otherStore), team.namespace)
	own.run(t, "verify", "--data-dir", own.dataDir, "--cluster")

	t.Log("it does not take over while the first restarts")
	own.stopServing(t)
	_, err = second.AwaitLine("to come back; to take over now, restart this process")
	must(t, err)
	own.serve(t, "--data-dir", own.dataDir)
	team.push(files{"app/a.yaml": configMap("a", "3")})
	team.awaitReady("app")
	require.NotContains(t, own.run(t, "log", "--data-dir", otherStore), team.namespace)
	must(t, second.Stop(syscall.SIGTERM))
}

func TestFieldsAreRestoredAfterFluxsCRDIsApplied(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	const patches = `patches: [{after: namespace, target: {kind: ConfigMap}, patch: '[{"op": "add", "path": "/data/more", "value": "x"}]'}]`
	team.create(kustomization("app", patches))
	team.awaitReady("app")
	crd := team.parse("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + api.KustomizationCRD + "}}")
	require.True(t, team.exists(crd))
	require.Equal(t, "disabled", crd.GetAnnotations()["fluxcd.controlplane.io/prune"])

	restoring := own.proxy.hold(http.MethodPatch, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+api.KustomizationCRD)
	const removal = `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/patches/items/properties/after"}]`
	must(t, own.Client.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(removal)), client.FieldOwner("flux-operator")))
	restoring.await(t)

	t.Log("a write in that moment drops the field for good")
	must(t, wait.PollUntilContextCancel(patience(t), 20*time.Millisecond, true, func(context.Context) (bool, error) {
		app := team.kustomization("app")
		team.request(app)
		return team.exists(app) && app.Spec.Patches[0].After == "", nil
	}))
	team.request(team.kustomization("app"))
	restoring.release()
	own.awaitLogged(t, "flux-operator removed Sluice's fields by applying a CRD that lacks the field .spec.patches.after")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitArtifact()
	team.awaitEventSaying("FieldsDropped", "apply the object again")
	team.wantConfigMaps("a=1")

	team.patch(team.kustomization("app"), "spec: {"+patches+"}")
	team.awaitReady("app")
	team.wantConfigMaps("a=2")

	t.Log("a person may remove the field")
	team.patch(team.kustomization("app"), "spec: {patches: null}")
	require.NotContains(t, team.awaitReady("app").Annotations, "sluice.gitops/own-fields")

	t.Log("a serve that was down meanwhile puts the fields back as it starts")
	must(t, own.server.Stop(syscall.SIGTERM))
	must(t, own.Client.Patch(t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(removal)), client.FieldOwner("terraform")))
	own.serve(t, "--data-dir", own.dataDir)
	own.awaitLogged(t, "terraform removed Sluice's fields")
	team.patch(team.kustomization("app"), "spec: {"+patches+"}")
	require.NotEmpty(t, team.awaitReady("app").Spec.Patches[0].After)
}
