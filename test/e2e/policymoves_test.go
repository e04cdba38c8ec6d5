package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
)

func inProduction(manifest string) string {
	return strings.Replace(manifest, "NS}", "NS, labels: {env: production}}", 1)
}

// withRoot returns a team whose Kustomization root has applied its part of the content.
func withRoot(t *testing.T, content files) *team {
	content["root/filler.yaml"] = configMap("filler", "1")
	team := newTeam(t, shared, content)
	team.serveCharts(shop("1.0.0", nil))
	team.create(kustomization("root"))
	team.awaitReady("root")
	return team
}

func (e *team) requireApproval() {
	e.addPolicy("review", "selector: {matchLabels: {env: production}}", "needsApproval: true")
}

func (e *team) uids(configMaps ...string) (uids []types.UID) {
	e.t.Helper()
	for _, name := range configMaps {
		object := e.configMap(name)
		require.True(e.t, e.exists(object), name)
		uids = append(uids, object.UID)
	}
	return uids
}

func TestARevertOfAHeldDeletionKeepsTheWorkloads(t *testing.T) {
	owners := files{"root/app.yaml": inProduction(kustomization("app")), "root/shop.yaml": inProduction(helmRelease("shop"))}
	content := files{"app/a.yaml": configMap("a", "1")}
	maps.Copy(content, owners)
	team := withRoot(t, content)
	app := team.awaitReady("app")
	release := team.awaitRelease("shop", 1)
	team.requireApproval()
	before := team.uids("a", "shop")

	team.push(nil, "root/app.yaml", "root/shop.yaml")
	team.approve("root") // the delete guard comes first
	for _, owner := range []controller.Object{app, release} {
		status := controller.ApplierOf(owner).Runs
		team.await(owner, func() bool { return status.Change.IsHeld() })
		require.Contains(t, status.Change.Changes[0].Object, ", with 1 object")
	}

	team.push(owners)
	for _, owner := range []controller.Object{app, release} {
		deleted := owner.GetUID()
		team.await(owner, func() bool { return owner.GetUID() != deleted && isTrue(owner.GetConditions(), meta.ReadyCondition) })
	}
	team.awaitEventSaying(api.LeftInPlaceReason, "is created again")
	require.Equal(t, before, team.uids("a", "shop"))
	team.wantHistory("shop", "deployed shop-1.0.0")
	team.driftAndAwait("a", "1")
}

func TestAMoveTakesNoChangePastAPolicy(t *testing.T) {
	team := withRoot(t, files{
		"root/app.yaml": inProduction(kustomization("app")), "app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"),
		"root/free.yaml": kustomization("free"), "free/c.yaml": configMap("c", "1"),
		"root/shop.yaml": inProduction(helmRelease("shop", "releaseName: shop")),
	})
	team.awaitReady("app")
	team.awaitReady("free")
	release := team.awaitRelease("shop", 1)
	team.requireApproval()
	before := team.uids("a", "b", "shop")

	t.Log("an object moves to an owner that no policy selects")
	team.push(files{"free/b.yaml": configMap("b", "2")}, "app/b.yaml")
	taken := team.awaitHeldCommit("free", "it selects Kustomization/"+team.namespace+"/app, whose objects this would take over").Changes
	require.Equal(t, team.expand("take over ConfigMap/NS/b"), taken[0].What())
	require.Equal(t, team.expand("ConfigMap/NS/b data.value"), taken[1].What())
	team.awaitHeldCommit("app")
	require.Equal(t, "1", team.valueOf("b"))
	team.approveChange("NS/app")
	team.approveChange("NS/free")
	team.awaitReady("free")
	team.awaitReady("app")
	team.push(files{"free/b.yaml": configMap("b", "3")})
	require.Empty(t, team.awaitReady("free").Status.Policies)

	t.Log("a Kustomization goes to another namespace, and needs one approval")
	elsewhere := team.namespace + "-other"
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: " + elsewhere + "}}")
	moved := strings.NewReplacer("namespace: NS}", "namespace: "+elsewhere+"}", "kind: GitRepository,", "kind: GitRepository, namespace: NS,").Replace(kustomization("app"))
	team.push(files{"root/app.yaml": moved, "app/a.yaml": configMap("a", "2")})
	successor := team.kustomization("app")
	successor.Namespace = elsewhere
	held := team.awaitChange(successor, team.namespace+"/review: it needs approval")
	require.True(t, slices.ContainsFunc(held.Changes, func(change api.Change) bool { return change.Field == "data.value" }), held.Changes)
	require.Regexp(t, `-  value: "1"\n.*\+  value: "2"`, team.ask("approve", elsewhere+"/app", "--change", "--dry-run"))
	root := team.kustomization("root")
	team.await(root, func() bool { return len(root.Status.Deletions.In(api.DeletionUndecided)) > 0 })
	require.Contains(t, root.Status.Deletions.Groups[0].Reason, elsewhere+"/app")
	require.Equal(t, "1", team.valueOf("a"))
	team.approveChange(elsewhere + "/app")
	must(t, team.AwaitGone(t.Context(), team.kustomization("app")))
	require.Equal(t, "2", team.valueOf("a"))

	t.Log("so does a HelmRelease that is renamed, and loses its label")
	team.push(files{"root/shop.yaml": helmRelease("store", "releaseName: shop", "values: {word: new}")})
	renamed := &api.HelmRelease{ObjectMeta: team.named("store")}
	team.awaitChange(renamed, "it selects HelmRelease/")
	team.await(release, func() bool {
		return strings.Contains(conditions.GetMessage(release, meta.ReconcilingCondition), "to take the release over")
	})
	require.Equal(t, "1.0.0 default", team.valueOf("shop"))
	team.approveChange("HelmRelease/NS/store")
	team.awaitRelease("store", 2)
	must(t, team.AwaitGone(t.Context(), release))
	require.Equal(t, before, team.uids("a", "b", "shop"))
}

func TestATakeoverInheritsFromAnOwnerThatIsGone(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "free/b.yaml": configMap("b", "1")})
	team.serveCharts(shop("1.0.0", nil))
	team.create(inProduction(strings.Replace(kustomization("app"), "prune: true", "prune: false", 1)))
	team.create(inProduction(helmRelease("shop", "releaseName: shop")))
	app := team.awaitReady("app")
	release := team.awaitRelease("shop", 1)
	team.requireApproval()
	team.patch(release, "spec: {suspend: true}") // a suspended HelmRelease leaves its release behind
	team.remove(app)
	team.remove(release)

	team.push(files{"renamed/a.yaml": configMap("a", "2")}, "app/a.yaml")
	team.create(kustomization("free"))
	team.create(kustomization("renamed"))
	team.create(helmRelease("store", "releaseName: shop", "values: {word: new}"))
	held := team.awaitHeldCommit("renamed", "it selects Kustomization/"+team.namespace+"/app")
	require.Equal(t, []string{"spec.prune", "data.value"}, []string{held.Changes[0].Field, held.Changes[1].Field})
	team.awaitChange(team.helmRelease("store"), "it selects HelmRelease/"+team.namespace+"/shop")
	team.awaitReady("free")
	team.wantConfigMaps("a=1", "b=1", "shop=1.0.0 default")

	t.Log("the new owner needs one approval")
	team.approveChange("NS/renamed")
	team.awaitReady("renamed")
	team.push(files{"renamed/a.yaml": configMap("a", "3")})
	require.Empty(t, team.awaitReady("renamed").Status.Policies)
}
