package e2e

import (
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const (
	chartClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	// chartCRD is in a group of the team's own.
	chartCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: carts.NS.example},
  spec: {group: NS.example, scope: Namespaced, names: {kind: Cart, plural: carts},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

// storeChart renders a ConfigMap and a volume claim, but only for the word "default".
func storeChart() chartrepo.Files {
	return shop("1.0.0", chartrepo.Files{
		"templates/main.yaml": `{{ if eq .Values.word "default" }}` + "\n" + chartClaim +
			"\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {value: '1'}}\n{{ end }}",
	})
}

// claimUID returns "" unless the claim "data" is there to stay.
func (e *team) claimUID() types.UID {
	e.t.Helper()
	volume := &corev1.PersistentVolumeClaim{ObjectMeta: e.named("data")}
	if !e.exists(volume) || volume.DeletionTimestamp != nil {
		return ""
	}
	return volume.UID
}

// unprotectClaim lets the claim "data" go when it is deleted. No controller here would remove the protection.
func (e *team) unprotectClaim() types.UID {
	e.t.Helper()
	e.patch(&corev1.PersistentVolumeClaim{ObjectMeta: e.named("data")}, "metadata: {finalizers: null}")
	return e.claimUID()
}

func (e *team) awaitReleaseHeld(name string, want ...string) *api.HelmRelease {
	e.t.Helper()
	release := e.awaitReleaseFailure(name, api.DeletionsHeldCondition, "sluice approve HelmRelease/NS/"+name)
	var held []string
	for _, group := range release.Status.Deletions.In(api.DeletionHeld) {
		held = slices.Concat(held, group.Objects)
	}
	require.ElementsMatch(e.t, strings.Fields(e.expand(strings.Join(want, " "))), held)
	require.True(e.t, isTrue(release.Status.Conditions, api.DeletionsHeldCondition))
	return release
}

func TestAReleaseThatGoesWithItsNamespaceUninstallsNothing(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app", "releaseName: app", "targetNamespace: NS-workloads", "install: {createNamespace: true}"))
	app := team.awaitRelease("app", 1)

	must(t, team.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team.namespace}}))
	team.remove(app) // as the namespace controller would
	workload := team.configMap("app")
	workload.Namespace = team.expand("NS-workloads")
	require.True(t, team.exists(workload))
	team.awaitEvent(metav1.NamespaceDefault, "LeftInPlace", "HelmRelease/NS/app goes only because the Namespace NS is deleted")
}

func TestAReleaseThatGoesWithItsCRDIsAdoptedAgain(t *testing.T) {
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--helm", "--data-dir", own.dataDir)
	team := newTeam(t, own, nil)
	team.serveCharts(shop("1.0.0", nil))
	team.create(helmRelease("app"))
	team.awaitRelease("app", 1)

	crd := team.parse("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + api.HelmReleaseCRD + "}}")
	must(t, team.Client.Delete(t.Context(), crd))
	team.awaitEvent(team.namespace, "LeftInPlace", "HelmRelease/NS/app goes only because the CustomResourceDefinition")
	must(t, team.AwaitGone(t.Context(), crd))
	team.wantConfigMaps("app=1.0.0 default")

	own.run(t, "install")
	team.create(helmRelease("app"))
	team.awaitEvent(team.namespace, "ReleaseAdopted", "NS/app.v1")
}

func TestRemovingAReleaseWithDataFromGitIsHeld(t *testing.T) {
	team := newTeam(t, shared, files{"apps/app.yaml": helmRelease("app", noWait, "uninstall: {disableWait: true}"), "apps/a.yaml": configMap("a", "1")})
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/claim.yaml":     chartClaim,
		"templates/crd.yaml":       team.expand(chartCRD),
		"templates/namespace.yaml": team.expand("{apiVersion: v1, kind: Namespace, metadata: {name: NS-jobs}}"),
	}))
	team.create(kustomization("apps"))
	app := team.awaitRelease("app", 1)
	first := team.unprotectClaim()

	team.push(files{"apps/app.yaml": ""})
	team.awaitHeld("apps", "HelmRelease/NS/app",
		"ConfigMap/NS/app", "PersistentVolumeClaim/NS/data", "CustomResourceDefinition/carts.NS.example", "Namespace/NS-jobs")
	require.Equal(t, first, team.claimUID())

	team.approve("apps")
	must(t, team.AwaitGone(t.Context(), app))
	require.Empty(t, team.claimUID())
}

func TestRemovingAReleaseThatKeepsItsDataNeedsNoApproval(t *testing.T) {
	team := newTeam(t, shared, files{"apps/app.yaml": helmRelease("app", noWait), "apps/a.yaml": configMap("a", "1")})
	team.serveCharts(shop("1.0.0", chartrepo.Files{
		"templates/claim.yaml": strings.Replace(chartClaim, "name: data", "name: data, annotations: {helm.sh/resource-policy: keep}", 1),
		"crds/crd.yaml":        team.expand(chartCRD),
	}))
	team.create(kustomization("apps"))
	app := team.awaitRelease("app", 1)

	team.push(files{"apps/app.yaml": ""})
	must(t, team.AwaitGone(t.Context(), app))
	team.wantConfigMaps("a=1")
	require.NotEmpty(t, team.claimUID())
}

func TestAnUpgradeThatRendersNothingIsHeld(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(storeChart())
	team.create(helmRelease("app", noWait))
	app := team.awaitRelease("app", 1)
	first := team.unprotectClaim()
	misspell := func() string {
		team.patch(app, "spec: {values: {word: standard}}")
		return team.awaitReleaseHeld("app", "ConfigMap/NS/app", "PersistentVolumeClaim/NS/data").Status.Deletions.Approval
	}

	code := misspell()
	team.awaitEvent(team.namespace, api.DeletionsHeldCondition, "it would delete all of the inventory")
	token := team.request(app)
	team.await(app, func() bool { return app.Status.LastHandledReconcileAt == token })
	require.Equal(t, code, app.Status.Deletions.Approval, "another run of the same change has the same code")

	team.patch(app, "spec: {values: null}")
	app = team.awaitRelease("app", 1)
	require.Nil(t, app.Status.Deletions)
	require.Empty(t, condition(app.Status.Conditions, api.DeletionsHeldCondition))
	require.Equal(t, first, team.claimUID())
	unmarked := team.configMap("app")
	require.True(t, team.exists(unmarked))
	require.NotContains(t, unmarked.Annotations, "helm.sh/resource-policy")

	team.patch(app, "metadata: {annotations: {"+api.ApproveAnnotation+": '"+code+"'}}")
	code = misspell()
	require.Contains(t, team.run(t, "approve", team.expand("NS/app"), "--dry-run"), team.expand("sluice approve HelmRelease/NS/app --code ")+code)
	team.run(t, "approve", team.expand("HelmRelease/NS/app"), "--code", code)
	require.Nil(t, team.awaitRelease("app", 2).Status.Deletions)
	require.Empty(t, team.claimUID())
	team.wantConfigMaps()
}

func TestTheFirstUpgradeOfAnAdoptedReleaseIsHeld(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(storeChart())
	team.installByHand("app", storeChart())
	team.create(helmRelease("app", noWait, "values: {word: standard}"))
	team.awaitReleaseHeld("app", "ConfigMap/NS/app", "PersistentVolumeClaim/NS/data")
	require.NotEmpty(t, team.claimUID())
}

func TestAnotherClientsUpgradeKeepsWhatIsHeld(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(storeChart())
	team.create(helmRelease("app", noWait))
	app := team.awaitRelease("app", 1)
	first := team.unprotectClaim()
	team.patch(app, "spec: {values: {word: standard}}")
	team.awaitReleaseHeld("app", "ConfigMap/NS/app", "PersistentVolumeClaim/NS/data")

	team.helm("upgrade", "app", team.packageOf(storeChart()), "--set", "word=standard") // as helm-controller would
	require.Equal(t, first, team.claimUID())
	team.wantConfigMaps("app=1")
}

func TestAnUpgradeThatRunsAHookWithDataAgainIsHeld(t *testing.T) {
	team := newTeam(t, shared, nil)
	hook := strings.Replace(chartClaim, "name: data", "name: data, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}", 1)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/claim.yaml": hook}))
	team.create(helmRelease("app", noWait))
	app := team.awaitRelease("app", 1)
	first := team.unprotectClaim()

	team.patch(app, "spec: {values: {word: new}}")
	team.awaitReleaseHeld("app", "PersistentVolumeClaim/NS/data")
	require.Equal(t, first, team.claimUID())

	team.run(t, "approve", team.expand("NS/app"))
	team.awaitRelease("app", 2)
	require.NotEqual(t, first, team.claimUID())
}

func TestAChangedReleaseNameIsHeldForItsClaim(t *testing.T) {
	team := newTeam(t, shared, nil)
	team.serveCharts(storeChart())
	team.create(helmRelease("app", noWait))
	app := team.awaitRelease("app", 1)
	first := team.unprotectClaim()

	team.patch(app, "spec: {releaseName: other}")
	app = team.awaitReleaseHeld("app", "PersistentVolumeClaim/NS/data")
	require.Equal(t, first, team.claimUID())
	require.Empty(t, app.Status.StorageNamespace, "with it, helm-controller would uninstall the former release")

	team.run(t, "approve", team.expand("NS/app"))
	require.Equal(t, "other", team.awaitRelease("app", 1).Status.History.Latest().Name)
	require.NotEqual(t, first, team.claimUID())
}

func TestARenamedHelmReleaseHandsItsReleaseOver(t *testing.T) {
	renamed := helmRelease("new", noWait, "releaseName: store")
	for name, commit := range map[string]files{
		"in one Kustomization":     {"apps/new.yaml": renamed},
		"to another Kustomization": {"more/new.yaml": renamed},
		"before the new one runs":  {"apps/new.yaml": helmRelease("new", noWait, "releaseName: store", "suspend: true")},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"apps/old.yaml": helmRelease("old", noWait, "releaseName: store"), "more/a.yaml": configMap("a", "1")})
			team.serveCharts(storeChart())
			team.create(kustomization("apps"))
			team.create(kustomization("more"))
			old := team.awaitRelease("old", 1)
			team.awaitReady("more")
			first := team.unprotectClaim()

			commit["apps/old.yaml"] = ""
			commit["apps/kept.txt"] = "Git has no empty folders"
			team.push(commit)
			must(t, team.AwaitGone(t.Context(), old))
			team.awaitEvent(team.namespace, "ReleaseHandedOver", "to the HelmRelease NS/new")
			if commit["apps/new.yaml"] != "" {
				team.push(files{"apps/new.yaml": renamed + "# resumed\n"})
			}
			successor := team.awaitRelease("new", 1)
			require.Equal(t, helmv2.InstallSucceededReason, condition(successor.Status.Conditions, meta.ReadyCondition).Reason)
			require.Equal(t, first, team.claimUID())
			team.wantHistory("store", "deployed shop-1.0.0")

			team.patch(team.kustomization("apps"), "spec: {suspend: true}")
			team.patch(team.kustomization("more"), "spec: {suspend: true}")
			team.remove(successor) // by hand, so nothing is held
			require.Empty(t, team.claimUID())
		})
	}
}
