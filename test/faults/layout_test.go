// Package faults runs the scaled layout: separate workers, three NATS nodes and
// three API servers, with a wire that can be cut on every connection.
//
// With -artifacts, go test keeps each process' log.
package faults

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/program"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// namespace holds the Fleet on the hub, and its workloads in every cluster.
const namespace = "default"

// storeBound is small enough that a long run of faults also hits retention as it makes room.
const storeBound = "8Mi"

// anyShare lets a run prune most of an inventory. Each apply that is cut off before its prune leaves two stale
// objects, so a few in a row would have the delete guard wait for a person.
const anyShare = "--delete-guard-share=100"

type cluster struct {
	*controlplane.ControlPlane
	name string
	wire *wire
	// wired is a kubeconfig that leads over the wire.
	wired string
}

// layout is a hub, which is also the first cluster, and two more. The last has an agent.
type layout struct {
	t          *testing.T
	clusters   []*cluster
	nats       *natscluster.Cluster
	pods       []*pod
	repository *gitserver.Repository
	// sluice has no cluster, and store are its flags for the log.
	sluice program.Program
	store  []string
}

func startLayout(t *testing.T) *layout {
	suite.NeedsPrograms(t)
	l := &layout{t: t, clusters: []*cluster{{name: "hub"}, {name: "remote"}, {name: "edge"}}}
	l.startServers()
	hub, edge := l.clusters[0], l.clusters[2]
	output, err := program.Program{Binary: l.sluice.Binary, Kubeconfig: hub.Kubeconfig}.Run(t.Context(), "install")
	require.NoError(t, err, output)

	sealingKey, agentKey := l.newKey(), l.newKey()
	l.store = []string{"--nats", l.nats.URL(), "--key-file", sealingKey}
	for _, replica := range []string{"-1", "-2"} {
		serve := []string{"serve", "--key-file", sealingKey, "--stages"}
		l.startPod("watch"+replica, hub.wired, append(serve, "watch", "--leader-election-lease-duration", "6s", "--keep-bytes", storeBound, anyShare)...)
		l.startPod("render"+replica, "", append(serve, "build,patch,namespace,postbuild")...)
		l.startPod("apply"+replica, hub.wired, append(serve, "fetch,apply,health")...)
	}
	l.startPod("agent", edge.wired, "agent", "--cluster", namespace+"/"+edge.name, "--key-file", agentKey)
	for _, c := range l.clusters[:2] {
		l.register(c, "value", c.wired, "false")
	}
	l.register(edge, "key", agentKey, "true")
	l.create(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: shop, namespace: default},
		spec: {interval: 1s, url: %q, ref: {branch: main}}}`, l.repository.URL))
	return l
}

func (l *layout) startServers() {
	t := l.t
	var starting errgroup.Group
	starting.Go(func() (err error) {
		l.sluice.Binary, err = program.Build(t.Context(), t.TempDir())
		return err
	})
	for _, c := range l.clusters {
		starting.Go(func() (err error) {
			if c.ControlPlane, err = controlplane.Start(t.TempDir()); err != nil {
				return err
			}
			t.Cleanup(func() { require.NoError(t, c.Stop()) })
			// So that one watch, at the end, tells all that ever happened to the ConfigMaps.
			return c.Restart("watch-cache-sizes=configmaps#0", "etcd-compaction-interval=0")
		})
	}
	require.NoError(t, starting.Wait())
	for _, c := range l.clusters {
		c.addWire(t)
	}
	var err error
	l.nats, err = natscluster.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(l.nats.Close)
	git, err := gitserver.Start(gitserver.Options{})
	require.NoError(t, err)
	t.Cleanup(git.Close)
	l.repository, err = git.Create("shop")
	require.NoError(t, err)
}

func (c *cluster) addWire(t *testing.T) {
	server, err := url.Parse(c.Config.Host)
	require.NoError(t, err)
	c.wire, c.wired = newWire(t, server.Host, 15*time.Millisecond), filepath.Join(t.TempDir(), "kubeconfig")
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	require.NoError(t, err)
	for _, entry := range config.Clusters {
		entry.Server = "https://" + c.wire.address
	}
	require.NoError(t, clientcmd.WriteToFile(*config, c.wired))
}

func (l *layout) newKey() (file string) {
	file = filepath.Join(l.t.TempDir(), "key")
	require.NoError(l.t, os.WriteFile(file, []byte(rand.Text()+rand.Text()), 0o600))
	return file
}

func (l *layout) startPod(name, kubeconfig string, args ...string) {
	p := &pod{name: name}
	for _, node := range l.nats.Nodes {
		p.nats = append(p.nats, newWire(l.t, node.Address, 0))
	}
	p.run(l.t, program.Program{Binary: l.sluice.Binary, Kubeconfig: kubeconfig}, args...)
	l.pods = append(l.pods, p)
}

func (l *layout) register(c *cluster, entry, file, hasAgent string) {
	content, err := os.ReadFile(file)
	require.NoError(l.t, err)
	labels := map[string]string{fleet.ClusterLabel: "", fleet.AgentLabel: hasAgent, "name": c.name}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: c.name, Labels: labels}, Data: map[string][]byte{entry: content}}
	require.NoError(l.t, l.clusters[0].Client.Create(l.t.Context(), secret))
}

func (l *layout) create(manifest string) {
	object := &unstructured.Unstructured{}
	require.NoError(l.t, yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "\t", " ")), object))
	require.NoError(l.t, l.clusters[0].Client.Create(l.t.Context(), object))
}

func (l *layout) createFleet(waves string) {
	l.create(`{apiVersion: sluice.gitops/v1, kind: Fleet, metadata: {name: shop, namespace: default}, spec: {clusterSelector: {}, waves: ` + waves + `,
		template: {spec: {interval: 1h, retryInterval: 2s, prune: true, wait: true, path: ./app, targetNamespace: default, sourceRef: {kind: GitRepository, name: shop}}}}}`)
}

// awaitFleet waits for a phase of a revision's rollout, and for its clusters' states, as "name=State".
func (l *layout) awaitFleet(revision string, phase fleet.Phase, states ...string) {
	l.t.Helper()
	f := &fleet.Fleet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop"}}
	err := l.clusters[0].Await(l.t.Context(), f, func() bool {
		var got []string
		for _, c := range f.Status.Clusters {
			got = append(got, c.Name+"="+string(c.State))
		}
		return f.Status.Rollout.Revision == revision && f.Status.Phase == phase && fmt.Sprint(got) == fmt.Sprint(states)
	})
	require.NoError(l.t, err, "want %s %v at %s, last seen: %+v", phase, states, revision, f.Status)
}
