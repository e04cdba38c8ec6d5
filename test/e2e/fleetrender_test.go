package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

// wantRepair deletes a ConfigMap, and waits for it to be back.
func (e *team) wantRepair(name string) {
	e.t.Helper()
	e.remove(e.configMap(name))
	e.await(e.configMap(name), func() bool { return true })
}

// valuePlugin writes a plug-in file whose function replaces the word "plain" with the content of a file.
func valuePlugin(t *testing.T, version, valueFile string) string {
	return writePlugins(t, fmt.Sprintf(`{name: value, version: %q, krm: {command: [/bin/sh, -c, '/bin/sed "s/plain/$(/bin/cat %s)/"']}}`, version, valueFile))
}

func TestARemoteBaseThatMovesGoesWaveByWave(t *testing.T) {
	var value atomic.Value
	value.Store("1")
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if value.Load() == "down" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, "{apiVersion: v1, kind: ConfigMap, metadata: {name: '${cluster}'}, data: {value: '%s'}}", value.Load())
	}))
	t.Cleanup(upstream.Close)
	team := newTeam(t, shared, files{"app/kustomization.yaml": "{namespace: NS, resources: ['" + upstream.URL + "/a.yaml']}"})
	f := team.twoWaves("wait: true")

	value.Store("2")
	team.reconcile("shop.eu")
	team.wantConfigMaps("canary=1", "eu=1")
	team.request(f)
	team.awaitCanary()
	team.wantRepair("eu")
	team.wantConfigMaps("canary=2", "eu=1")

	t.Log("a later wave gets what the canary has passed, though the base has moved again")
	value.Store("3")
	team.approveFleet("canary=Healthy", "eu=Healthy")
	team.wantConfigMaps("canary=2", "eu=2")

	t.Log("a base that cannot be fetched fails no cluster, and prevents no rollback")
	value.Store("down")
	team.request(f)
	team.await(f, func() bool {
		return condition(f.Status.Conditions, meta.ReadyCondition).Reason == fleet.FetchFailedReason
	})
	require.Contains(t, condition(f.Status.Conditions, meta.ReadyCondition).Message, "503")
	team.wantRepair("eu")
	team.run(t, "fleet", "rollback", team.expand("NS/shop"))
	team.awaitFleet(fleet.RolledBack, "canary=Healthy", "eu=Healthy")
	team.wantConfigMaps("canary=1", "eu=1")

	t.Log("the Fleet looks at each interval")
	value.Store("3")
	team.patch(f, "spec: {template: {spec: {interval: 1s}}}")
	team.awaitCanary()
	value.Store("4")
	canary := team.configMap("canary")
	team.await(canary, func() bool { return canary.Data["value"] == "4" })
	team.wantConfigMaps("canary=4", "eu=1")
	team.patch(f, "spec: {template: {spec: {interval: 1h}}}")
}

func TestAChangedPluginGoesWaveByWave(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	valueFile := filepath.Join(t.TempDir(), "value")
	setValue := func(value string) { must(t, os.WriteFile(valueFile, []byte(value), 0o600)) }
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, perCluster("plain"))
	team.twoWaves("wait: true")
	healthy := []string{"canary=Healthy", "eu=Healthy"}

	setValue("one")
	own.serveInstead(t, "--data-dir", own.dataDir, "--plugins", valuePlugin(t, "1", valueFile))
	team.reconcile("shop.eu")
	eu := team.configMap("eu")
	team.await(eu, func() bool { return true })
	require.Equal(t, "plain", eu.Data["value"])
	team.awaitCanary()

	t.Log("a plug-in that answers otherwise later changes neither the rollout nor a cluster that has it")
	setValue("two")
	id := team.approveFleet(healthy...).Status.Rollout.ID
	team.push(files{"README.md": "hello"})
	team.awaitFleet(fleet.Complete, healthy...)
	run := team.reconcile("shop.eu").Status.LastFinishedRun
	team.wantConfigMaps("canary=one", "eu=one")
	require.Contains(t, team.run(t, "blame", "--data-dir", team.dataDir, "--run", run, team.expand("ConfigMap/NS/eu")), "plug-in value")

	t.Log("an entry that renders the same is no rollout")
	setValue("one")
	before := team.awaitReady("shop.eu").Generation
	own.serveInstead(t, "--data-dir", own.dataDir, "--plugins", valuePlugin(t, "2", valueFile))
	member := team.kustomization("shop.eu")
	team.await(member, func() bool { return member.Status.ObservedGeneration > before })
	require.Equal(t, id, team.awaitFleet(fleet.Complete, healthy...).Status.Rollout.ID)

	t.Log("a cluster that waits keeps the render of an entry that no worker has")
	setValue("three")
	own.serveInstead(t, "--data-dir", own.dataDir, "--plugins", valuePlugin(t, "3", valueFile))
	team.awaitCanary()
	team.reconcile("shop.eu")
	team.wantRepair("eu")
	team.wantConfigMaps("canary=three", "eu=one")
	team.run(t, "verify", "--data-dir", team.dataDir, "--cluster")
	team.run(t, "replay", "--all", "--data-dir", team.dataDir)

	t.Log("and an edit of its member does not get past the new entry")
	team.patch(member, "spec: {nameSuffix: -edited}")
	team.awaitNotReady("shop.eu", meta.DependencyNotReadyReason, "waits for its turn")
	team.wantConfigMaps("canary=three", "eu=one")
}

func TestAKeyThatNoLongerDecryptsStopsAtTheCanary(t *testing.T) {
	key, master := sopstest.NewAgeKey(t)
	team := newTeam(t, shared, perCluster("1"))
	team.pushVerbatim(files{"app/b.yaml": sopstest.Manifest(t, team.expand("{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: NS}, stringData: {password: long-enough}}"), master)})
	keys := &corev1.Secret{ObjectMeta: team.named("keys"), StringData: map[string]string{"a.agekey": key}}
	must(t, team.Client.Create(t.Context(), keys))
	team.twoWaves("decryption: {provider: sops, secretRef: {name: keys}}")

	other, _ := sopstest.NewAgeKey(t)
	keys.StringData = map[string]string{"a.agekey": other}
	must(t, team.Client.Update(t.Context(), keys))
	team.reconcile("shop.eu") // its request may share the run that the Secret starts
	require.True(t, isTrue(team.reconcile("shop.eu").Status.Conditions, meta.ReadyCondition))
	team.push(perCluster("2"))
	team.awaitFleet(fleet.Halted, "canary=Failed", "eu=Pending")
	team.wantRepair("eu")
}

func TestALostLogGivesNoClusterARenderBeforeItsTurn(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("'${cluster}'", "1"), "app/b.yaml": configMap("'${cluster}-b'", "1")})
	team.twoWaves("wait: true")
	team.patch(team.source(), "spec: {ignore: app/b.yaml}") // other files, under the same revision
	id := team.awaitCanary().Status.Rollout.ID
	before := team.awaitReady("shop.canary").Generation

	own.serveInstead(t, "--data-dir", t.TempDir())
	canary := team.kustomization("shop.canary")
	team.await(canary, func() bool { return canary.Status.ObservedGeneration > before })
	team.reconcile("shop.eu")
	team.wantConfigMaps("canary=1", "eu=1", "eu-b=1")
	require.Equal(t, id, team.awaitCanary().Status.Rollout.ID)
	team.approveFleet("canary=Healthy", "eu=Healthy")
	team.wantConfigMaps("canary=1", "eu=1")
}

func TestALostLogDoesNotEndAFleetsRollback(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, perCluster("${value}"))
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: NS}, stringData: {value: good}}")
	team.twoWaves("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")
	team.push(perCluster("bad"))
	team.awaitCanary()
	team.run(t, "fleet", "rollback", team.expand("NS/shop"))
	f := team.awaitFleet(fleet.RolledBack, "canary=Healthy", "eu=Pending")
	before := f.Status.Rollout

	own.serveInstead(t, "--data-dir", t.TempDir())
	team.await(f, func() bool { return f.Status.Rollout.Inputs.Snapshot != before.Inputs.Snapshot })
	require.Equal(t, before.ID, f.Status.Rollout.ID)
	team.wantConfigMaps("canary=good", "eu=good")
}

// dropSnapshots leaves the Fleet and its members as the first release stored them. No serve may be running.
func (e *team) dropSnapshots() {
	e.t.Helper()
	f := &fleet.Fleet{ObjectMeta: e.named("shop")}
	e.patchStatus(f, "status: {rollout: {inputs: null}, lastGood: {inputs: null}}")
	for _, name := range []string{"canary", "eu"} {
		member := e.kustomization("shop." + name)
		require.True(e.t, e.exists(member))
		cluster := rollout.Cluster{Name: name, Secret: name}
		then, err := rollout.Member(f, cluster, fleet.Rollout{ID: member.Spec.Member.Rollout, Revision: member.Spec.Member.Revision})
		must(e.t, err)
		member.Spec = then.Spec
		maps.Copy(member.Annotations, then.Annotations)
		must(e.t, e.Client.Update(e.t.Context(), member, client.FieldOwner("sluice-fleet")))
	}
}

func TestAnUpgradeInMidRolloutGivesNoClusterANewRender(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, perCluster("plain-1"))
	team.twoWaves("wait: true")
	team.push(perCluster("plain-2"))
	id := team.awaitCanary().Status.Rollout.ID
	upgrade := func(args ...string) *fleet.Fleet {
		own.stopServing(t)
		team.dropSnapshots()
		own.serve(t, append(args, "--data-dir", own.dataDir)...)
		f := &fleet.Fleet{ObjectMeta: team.named("shop")}
		team.await(f, func() bool { return f.Status.Rollout.Inputs.Snapshot != "" })
		team.reconcile("shop.eu")
		team.wantRepair("eu")
		return team.awaitCanary()
	}

	require.Equal(t, id, upgrade().Status.Rollout.ID)
	team.wantConfigMaps("canary=plain-2", "eu=plain-1")

	t.Log("a plug-in that comes with the upgrade is a rollout")
	valueFile := filepath.Join(t.TempDir(), "value")
	must(t, os.WriteFile(valueFile, []byte("new"), 0o600))
	require.NotEqual(t, id, upgrade("--plugins", valuePlugin(t, "1", valueFile)).Status.Rollout.ID)
	team.wantConfigMaps("canary=new-2", "eu=plain-1")
}
