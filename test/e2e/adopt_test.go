package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const workloads = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: NS}, data: {value: "1"}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: NS}, spec: {ports: [{port: 80, protocol: TCP}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: NS}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web, resources: {limits: {cpu: 1000m}}}]}
`

// applyAsFlux leaves objects, their managedFields and their Kustomization's status as kustomize-controller does.
func (e *team) applyAsFlux(owner, manifests string) kubeobj.Objects {
	objects, err := ssautil.ReadObjects(strings.NewReader(manifests))
	must(e.t, err)
	for _, object := range objects {
		ssautil.SetCommonMetadata([]*unstructured.Unstructured{object}, map[string]string{
			"kustomize.toolkit.fluxcd.io/name": owner, "kustomize.toolkit.fluxcd.io/namespace": e.namespace,
		}, nil)
		must(e.t, e.Client.Apply(e.t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("kustomize-controller"), client.ForceOwnership))
	}
	return objects
}

func (e *team) finishAsFlux(name string, objects kubeobj.Objects) {
	object := e.kustomization(name)
	e.patch(object, "metadata: {finalizers: [finalizers.fluxcd.io]}")
	object.Status.KustomizationStatus = kustomizev1.KustomizationStatus{
		ObservedGeneration: object.Generation, LastAppliedRevision: e.revision, LastAttemptedRevision: e.revision,
		Inventory: &kustomizev1.ResourceInventory{Entries: objects.Inventory()},
		Conditions: []metav1.Condition{{
			Type: meta.ReadyCondition, Status: metav1.ConditionTrue, Reason: meta.ReconciliationSucceededReason,
			Message: "Applied revision: " + e.revision, ObservedGeneration: object.Generation, LastTransitionTime: metav1.Now(),
		}},
	}
	must(e.t, e.Client.Status().Update(e.t.Context(), object, client.FieldOwner("gotk-kustomize-controller")))
}

// awaitOwnRun waits until Ready is Sluice's word, and no longer Flux's.
func (e *team) awaitOwnRun(name string) *api.Kustomization {
	object := e.kustomization(name)
	e.await(object, func() bool { return object.Status.LastFinishedRun != "" })
	return e.awaitReady(name)
}

// marks returns what a write would move. Of Flux's own kinds and of CRDs, that leaves out the status.
func (e *team) marks(objects kubeobj.Objects) map[string]string {
	marks := map[string]string{}
	for _, object := range objects {
		live := object.DeepCopy()
		require.True(e.t, e.exists(live), kubeobj.NameOf(object))
		marks[kubeobj.NameOf(live)] = live.GetResourceVersion()
		if strings.Contains(live.GetAPIVersion(), "fluxcd.io") || ssautil.IsCRD(live) {
			marks[kubeobj.NameOf(live)] = fmt.Sprint(live.GetUID(), live.GetGeneration(), live.GetLabels())
		}
	}
	return marks
}

func TestTakingOverABootstrappedCluster(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, nil)
	components := team.flux("install", "--export")
	sync := team.expand(fmt.Sprintf(`%s---
%s---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: repo, namespace: NS},
  spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}}}
`, kustomization("root", "wait: true"), kustomization("app"), team.repository.URL))
	components = strings.ReplaceAll(components, "NS", "N-S") // it would stand for the namespace
	team.commit(files{"root/components.yaml": components, "root/sync.yaml": sync, "app/all.yaml": workloads})

	// Flux's CRDs take the place of Sluice's, and then its controllers are stopped.
	ofFlux, flows, apps := team.applyAsFlux("root", components), team.applyAsFlux("root", sync), team.applyAsFlux("app", team.expand(workloads))
	team.finishAsFlux("root", slices.Concat(flows, ofFlux))
	team.finishAsFlux("app", apps)
	team.patch(team.source(), "metadata: {finalizers: [finalizers.fluxcd.io]}")
	team.patchStatus(team.source(), "status: {artifact: {revision: "+team.revision+", digest: 'sha256:00', path: a.tgz, url: a.tgz, lastUpdateTime: '2020-01-01T00:00:00Z'}}")
	team.patch(team.source(), "spec: {suspend: true}")
	stoppedAt := team.revision
	team.commit(files{"app/held-back.yaml": configMap("held-back", "1")})
	team.revision = stoppedAt
	deployment := func(name string) *appsv1.Deployment { return &appsv1.Deployment{ObjectMeta: team.named(name)} }
	for _, name := range []string{"source-controller", "kustomize-controller"} {
		team.patch(deployment(name), "spec: {replicas: 0}")
	}
	for _, name := range []string{"helm-controller", "notification-controller"} {
		team.patchStatus(deployment(name), `status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
	}
	own.wantExit(t, 1, "run 'sluice install'", "serve", "--data-dir", own.dataDir)
	own.run(t, "install")
	// Without --helm, the repository puts Flux's HelmRelease CRD back in the place of the one just installed.
	everything := slices.DeleteFunc(slices.Concat(ofFlux, flows, apps), func(object *unstructured.Unstructured) bool { return object.GetName() == api.HelmReleaseCRD })
	before := team.marks(everything)

	own.serve(t, "--data-dir", own.dataDir, "--events-addr", postedURL)
	team.awaitOwnRun("app")
	root := team.awaitOwnRun("root")
	require.Equal(t, before, team.marks(everything), "the switch wrote to an object")
	own.wantExit(t, 1, api.HelmReleaseCRD+" lacks the field", "serve", "--helm", "--data-dir", t.TempDir())
	require.Len(t, root.Status.Inventory.Entries, len(ofFlux)+len(flows))
	require.Len(t, root.Status.Warnings, 1)
	require.Equal(t, "flux-left-alone", root.Status.Warnings[0].Code)
	require.Contains(t, root.Status.Warnings[0].Message, team.expand("Deployment/NS/source-controller"))
	team.wantEvents("Kustomization", "app", "info ReconciliationSucceeded") // and no failure before it

	team.wantConfigMaps("a=1")
	team.patch(team.source(), "spec: {suspend: null}")
	before = team.marks(everything)

	// All of Flux's files go, the root Kustomization and its source among them.
	team.push(files{"root/sync.yaml": kustomization("app")}, "root/components.yaml")
	root = team.awaitReady("root")
	require.Contains(t, root.Status.Warnings[0].Message, "not pruned")
	team.approve("root")
	require.False(t, team.exists(deployment("helm-controller")), "what is harmless to prune stays")
	vital := slices.Concat(flows, apps)
	for _, object := range ofFlux {
		if ssautil.IsCRD(object) && object.GetName() != api.HelmReleaseCRD || ssautil.IsNamespace(object) {
			vital = append(vital, object)
		}
	}
	require.Subset(t, before, team.marks(vital))
}

func TestSharingTheWork(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	require.NotContains(t, own.run(t, "install", "--flux-sources"), "gitrepositories")
	own.serve(t, "--data-dir", own.dataDir, "--flux-sources", "--log-level", "debug")
	_, err := own.server.AwaitLine("Starting workers") // with no CRD of any source
	must(t, err)
	must(t, own.server.Stop(syscall.SIGTERM))
	own.run(t, "install")

	t.Run("with --flux-sources, reads source-controller's artifacts and applies its Deployment", func(t *testing.T) {
		own.serve(t, "--data-dir", own.dataDir, "--flux-sources")
		team, controllers := newTeam(t, own, nil), ""
		for _, name := range []string{"source-controller", "kustomize-controller"} {
			_, deployment, _ := strings.Cut(workloads, "apiVersion: apps")
			controllers += "\n---\napiVersion: apps" + strings.Replace(deployment, "name: web,", "name: "+name+", labels: {app.kubernetes.io/part-of: flux},", 1)
		}
		source := team.source()
		team.patchStatus(source, startKeeper(t).publish(team, "v1", controllers))
		team.create(reading("GitRepository", "app"))
		team.awaitReady("app")
		require.True(t, team.exists(&appsv1.Deployment{ObjectMeta: team.named("source-controller")}))
		require.False(t, team.exists(&appsv1.Deployment{ObjectMeta: team.named("kustomize-controller")}))
		require.Equal(t, source.ResourceVersion, team.resourceVersion(team.source()))
	})

	t.Run("with --flux-sources and --helm, installs the chart that source-controller serves", func(t *testing.T) {
		must(t, own.server.Stop(syscall.SIGTERM))
		own.serve(t, "--data-dir", own.dataDir, "--flux-sources", "--helm")
		team, keeper := newTeam(t, own, nil), startKeeper(t)
		packed, err := chartrepo.New("shop", "1.0.0", chartrepo.Files{"templates/a.yaml": team.expand(configMap("a", "1"))}).Package()
		must(t, err)
		chart := team.createHelmChart("chart: shop, sourceRef: {kind: HelmRepository, name: charts}")
		team.patchStatus(chart, "status: {observedGeneration: 1}")
		team.patchStatus(chart, keeper.serve("1.0.0", packed))
		team.create(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: shop, namespace: NS},
  spec: {interval: 1h, chartRef: {kind: HelmChart, name: shop}}}`)
		release := &api.HelmRelease{ObjectMeta: team.named("shop")}
		team.await(release, func() bool { return isTrue(release.Status.Conditions, meta.ReadyCondition) })
		team.wantConfigMaps("a=1")
		require.Equal(t, chart.ResourceVersion, team.resourceVersion(&sourcev1.HelmChart{ObjectMeta: team.named("shop")}))
	})

	t.Run("with a selector, leaves other objects alone, and downloads another shard's artifact", func(t *testing.T) {
		must(t, own.server.Stop(syscall.SIGTERM))
		own.serve(t, "--data-dir", own.dataDir, "--watch-label-selector", "shard=a")
		team := newTeam(t, own, nil)
		source := team.source()
		team.patchStatus(source, startKeeper(t).publish(team, "v1", configMap("a", "1")))
		team.create(reading("GitRepository", "theirs"))
		untouched := team.resourceVersion(team.kustomization("theirs"))
		team.create(reading("GitRepository", "ours"))
		team.patch(team.kustomization("ours"), "metadata: {labels: {shard: a}}")
		team.awaitReady("ours")
		require.Equal(t, untouched, team.resourceVersion(team.kustomization("theirs")))
		require.Equal(t, source.ResourceVersion, team.resourceVersion(team.source()))
	})

	t.Run("a Fleet takes its members to its next shard", func(t *testing.T) {
		team := newTeam(t, own, perCluster("1"))
		team.addCluster("eu")
		team.create(fleetOf([]string{"eu"}))
		label := func(labels string) {
			team.patch(team.source(), "metadata: {labels: {"+labels+"}}")
			team.patch(&fleet.Fleet{ObjectMeta: team.named("shop")}, "metadata: {labels: {"+labels+"}}")
		}
		label("shard: a")
		team.awaitFleet(fleet.Complete, "eu=Healthy")
		must(t, own.server.Stop(syscall.SIGTERM))
		label("shard: null")
		own.serve(t, "--data-dir", own.dataDir, "--watch-label-selector", "!shard")
		require.NotContains(t, team.reconcile("shop.eu").Labels, "shard")
	})
}

func (e *team) resourceVersion(object client.Object) string {
	require.True(e.t, e.exists(object))
	return object.GetResourceVersion()
}
