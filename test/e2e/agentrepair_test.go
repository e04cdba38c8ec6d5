package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestDriftIsRepairedThroughAnAgent(t *testing.T) {
	t.Parallel()
	hub := ownCluster(t)
	hub.run(t, "install")
	hub.serve(t, "--data-dir", hub.dataDir)
	team := newTeam(t, hub, files{"app/a.yaml": configMap("a", "1"), "app/dropped.yaml": configMap("dropped", "1")})
	edge := *team
	edge.cluster = shared
	edge.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	key := rand.Text() + rand.Text()
	team.addClusterSecret("edge", map[string][]byte{"key": []byte(key)}, fleet.AgentLabel+"=true")
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte(key), 0o600))
	source := team.source()
	team.await(source, func() bool { return source.Status.Artifact != nil }) // so the hub has its NATS
	url, err := os.ReadFile(filepath.Join(hub.dataDir, "endpoint"))
	must(t, err)
	_, err = shared.sluice.Start(t.Context(), "agent", "--nats", string(url), "--cluster", team.expand("NS/edge"), "--key-file", keyFile)
	must(t, err)
	team.create(strings.Replace(fleetOf([]string{"edge"}), "interval: 1h", "interval: 2s, retryInterval: 1h", 1))
	team.awaitFleet(fleet.Complete, "edge=Healthy")
	edge.driftAndAwait("a", "1")

	t.Log("while a new render fails, the last one is applied again, and nothing is pruned")
	team.push(files{"app/a.yaml": configMap("a", "2"), "app/b.yaml": brokenYAML}, "app/dropped.yaml")
	team.awaitFleet(fleet.Halted, "edge=Failed")
	edge.driftAndAwait("a", "1")
	member := team.kustomization("shop.edge")
	team.await(member, func() bool { return isTrue(member.Status.Conditions, driftRepaired) })
	edge.wantConfigMaps("a=1", "dropped=1")
	team.wantConfigMaps()

	t.Log("the object's history has the repair")
	repair := strings.Fields(condition(member.Status.Conditions, driftRepaired).Message)[1]
	require.Regexp(t, repair+`.*\n.*repair`, team.ask("log", "--object", team.expand("ConfigMap/NS/a")))
	require.NotContains(t, team.ask("log", "--object", team.expand("ConfigMap/NS/dropped")), repair)
}
