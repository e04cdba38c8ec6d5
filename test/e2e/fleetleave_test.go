package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
)

func (e *team) labelCluster(name, labels string) {
	e.t.Helper()
	e.patch(&corev1.Secret{ObjectMeta: e.named(name)}, "metadata: {labels: {"+labels+"}}")
}

func deletingFleetOf(clusters ...string) string {
	return strings.Replace(fleetOf(clusters), "wait: true", "wait: true, deletionPolicy: Delete", 1)
}

func TestAClusterThatLeavesAFleet(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	for _, name := range []string{"a", "b", "c"} {
		team.addCluster(name)
	}
	team.create(fleetOf([]string{"a", "b", "c"}))
	f := team.awaitFleet(fleet.Complete, "a=Healthy", "b=Healthy", "c=Healthy")
	leave := func(name string) {
		team.labelCluster(name, "out: ''")
		must(t, team.AwaitGone(t.Context(), team.kustomization("shop."+name)))
	}
	leave("a")
	team.wantConfigMaps("a=1", "b=1", "c=1")
	team.patch(f, "spec: {template: {spec: {deletionPolicy: Delete}}}")
	leave("b")
	team.wantConfigMaps("a=1", "c=1")
	team.remove(f)
	team.wantConfigMaps("a=1")
}

func TestMostClustersLoseTheirWorkloadsOnlyOnApproval(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.addCluster("a", "stays=yes")
	team.addCluster("b")
	team.addCluster("c")
	team.create(deletingFleetOf("a", "b", "c"))
	f, shop := team.awaitFleet(fleet.Complete, "a=Healthy", "b=Healthy", "c=Healthy"), team.expand("NS/shop")
	team.wantExit(t, 1, "no cluster waits", "fleet", "remove", shop)
	team.follow(t, "fleet", shop, "--watch")("/shop +Complete: 3 clusters")

	t.Log("also if they leave one by one")
	team.labelCluster("a", "out: ''")
	team.awaitFleet(fleet.Complete, "b=Healthy", "c=Healthy", "a=Leaving")
	team.labelCluster("b", "out: ''")
	team.awaitFleet(fleet.Complete, "c=Healthy", "a=Held", "b=Held")
	team.labelCluster("a", "out: null")
	team.labelCluster("b", "out: null")

	team.patch(f, "spec: {clusterSelector: {matchLabels: {stays: typo}}}")
	team.awaitFleet(fleet.Complete, "a=Held", "b=Held", "c=Held")
	team.patch(f, "spec: {clusterSelector: {matchLabels: {stays: 'yes'}}}")
	team.awaitFleet(fleet.Complete, "a=Healthy", "b=Held", "c=Held")
	team.wantConfigMaps("a=1", "b=1", "c=1")
	require.Contains(t, team.run(t, "fleet", "remove", shop), "in b, c.")
	team.awaitFleet(fleet.Complete, "a=Healthy")
	team.wantConfigMaps("a=1")
}

func TestAClusterThatComesBackOrIsRenamedKeepsItsWorkloads(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	door := team.addCluster("a")
	team.addCluster("b")
	team.create(strings.Replace(deletingFleetOf("a", "b"), "clusters: [b]", "clusters: [b, renamed]", 1))
	team.awaitFleet(fleet.Complete, "a=Healthy", "b=Healthy")
	wantA, wantB := team.keeps("a"), team.keeps("b")

	door.Lock()
	team.labelCluster("a", "out: ''")
	team.awaitFleet(fleet.Complete, "b=Healthy", "a=Leaving")
	leaving := team.kustomization("shop.a")
	team.await(leaving, func() bool { return leaving.DeletionTimestamp != nil })
	team.awaitNotReady("shop.a", "ClusterUnreachable", "")
	team.labelCluster("a", "out: null")
	team.await(leaving, func() bool { return leaving.DeletionTimestamp == nil || leaving.Spec.DeletionPolicy == "Orphan" })
	door.Unlock()
	team.labelCluster("b", fleet.ClusterLabel+": renamed")
	team.awaitFleet(fleet.Complete, "a=Healthy", "renamed=Healthy")
	wantA("fleet.shop")
	wantB("fleet.shop")
}

func TestAFleetThatGoesWithItsCRDDeletesNoWorkload(t *testing.T) {
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, perCluster("1"))
	team.addCluster("a")
	team.create(deletingFleetOf("a"))
	team.awaitFleet(fleet.Complete, "a=Healthy")

	crd := team.parse("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: fleets.sluice.gitops}}")
	must(t, team.Client.Delete(t.Context(), crd))
	team.awaitEvent(team.namespace, "LeftInPlace", "Fleet/NS/shop goes only because the CustomResourceDefinition")
	must(t, team.AwaitGone(t.Context(), crd))
	team.wantConfigMaps("a=1")
}

func TestAFleetThatGoesWithItsNamespaceDeletesNoWorkload(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS-workloads}}")
	team.addCluster("a")
	team.create(strings.Replace(deletingFleetOf("a"), "wait: true", "wait: true, targetNamespace: NS-workloads", 1))
	f := team.awaitFleet(fleet.Complete, "a=Healthy")

	must(t, team.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team.namespace}}))
	team.remove(f) // as the namespace controller would
	workload := team.configMap("a")
	workload.Namespace = team.expand("NS-workloads")
	require.True(t, team.exists(workload))
	team.awaitEvent(metav1.NamespaceDefault, "LeftInPlace", "Fleet/NS/shop goes only because the Namespace NS is deleted")
}
