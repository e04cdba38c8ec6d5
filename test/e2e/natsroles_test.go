package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
)

func TestEachRoleWorksAsItsOwnNATSUser(t *testing.T) {
	t.Parallel()
	nats, err := natscluster.StartSecure(patience(t), t.TempDir())
	must(t, err)
	t.Cleanup(nats.Close)
	key, keyFile := rand.Text()+rand.Text(), filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte(key), 0o600))
	as := func(user natscluster.User, args ...string) []string {
		return slices.Concat(args, nats.Flags(user), []string{"--key-file", keyFile})
	}

	hub := ownCluster(t)
	hub.run(t, "install")
	must(t, hub.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "flux-system"}}))
	hub.serve(t, as(natscluster.Watcher, "--stages=watch")...)
	worker, err := hub.sluice.Serve(t.Context(), as(natscluster.Worker, "--stages=fetch,keys,build,patch,namespace,postbuild,apply,health")...)
	must(t, err)
	agent, err := hub.sluice.Start(t.Context(), as(natscluster.Agent, "agent", "--cluster=fleets/edge")...)
	must(t, err)

	content := perCluster("1")
	for _, name := range []string{"one", "two"} { // together they need the object store
		var noise strings.Builder
		for noise.Len() < 500_000 {
			noise.WriteString(strings.ToLower(rand.Text()))
		}
		content[name+".txt"] = noise.String()
	}
	team := newTeam(t, hub, content)
	fleets := *team
	fleets.namespace = "fleets"
	fleets.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	fleets.addClusterSecret("edge", map[string][]byte{"key": []byte(key)}, fleet.AgentLabel+"=true")
	fleets.create(strings.Replace(fleetOf([]string{"edge"}), "name: repo", "name: repo, namespace: "+team.namespace, 1))
	fleets.awaitFleet(fleet.Complete, "edge=Healthy")
	team.wantConfigMaps("edge=1")

	backup := filepath.Join(t.TempDir(), "backup")
	require.Contains(t, hub.run(t, as(natscluster.Reader, "log")...), "shop.edge")
	require.Contains(t, hub.run(t, as(natscluster.Reader, "log", "--object", team.expand("ConfigMap/NS/edge"))...), "shop.edge")
	hub.run(t, as(natscluster.Reader, "replay", "--all")...)
	hub.run(t, as(natscluster.Reader, "verify")...)
	hub.run(t, as(natscluster.Reader, "store", "backup", backup)...)
	hub.wantExit(t, 1, "Permissions Violation", as(natscluster.Reader, "log", "--reindex")...)

	hub.run(t, as(natscluster.Admin, "log", "--reindex")...)
	hub.run(t, as(natscluster.Admin, "store", "trim", "--keep-days=400", "--keep-runs=0")...)
	hub.run(t, as(natscluster.Admin, "store", "rotate-key")...)

	must(t, agent.Stop(syscall.SIGTERM))
	must(t, worker.Stop(syscall.SIGTERM))
	require.NotContains(t, strings.Join(slices.Concat(hub.server.Log(), worker.Log(), agent.Log()), "\n"), "Permissions Violation")

	t.Log("the backup restores to another cluster")
	nats, err = natscluster.StartSecure(patience(t), t.TempDir())
	must(t, err)
	t.Cleanup(nats.Close)
	hub.run(t, as(natscluster.Admin, "store", "restore", backup)...)
	hub.run(t, as(natscluster.Reader, "verify")...)
}
