//go:build flux

package e2e

import (
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

var fluxDir = flag.String("flux", "", "the folder with Flux's source-controller, kustomize-controller and helm-controller")

// realFlux runs Flux's own controllers as processes, each time with empty storage, as a new pod has.
type realFlux struct {
	*team
	running map[string]*program.Server
}

func (f realFlux) start(name string) {
	args := []string{"--requeue-dependency=1s", "--metrics-addr=0", "--health-addr=127.0.0.1:0"}
	if name == "source-controller" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(f.t, err)
		must(f.t, listener.Close())
		args = append(args, "--storage-path="+f.t.TempDir(), "--storage-addr="+listener.Addr().String(), "--storage-adv-addr="+listener.Addr().String())
	}
	// Outside a pod, the controllers cannot find a namespace for their Lease, so the test holds it for them.
	process := program.Program{Binary: filepath.Join(*fluxDir, name), Kubeconfig: f.Kubeconfig, Env: []string{"RUNTIME_NAMESPACE=" + f.namespace}}
	server, err := process.Start(f.t.Context(), args...)
	must(f.t, err)
	_, err = server.AwaitLine("Starting workers")
	must(f.t, err)
	f.running[name] = server
	f.leadAsFlux(f.namespace, name)
}

func (f realFlux) stop(name string) {
	must(f.t, f.running[name].Stop(syscall.SIGTERM))
	f.patch(&appsv1.Deployment{ObjectMeta: f.named(name)}, "spec: {replicas: 0}")
	f.remove(&coordinationv1.Lease{ObjectMeta: f.named(name + "-leader-election")})
}

func TestRealFluxOverAndBack(t *testing.T) {
	own := ownCluster(t)
	own.run(t, "install")
	team := newTeam(t, own, nil)
	flux := realFlux{team, map[string]*program.Server{}}
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/text.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata:\n  last: |\n    hunter2\n"}))
	components := strings.ReplaceAll(team.flux("install", "--export"), "NS", "N-S")
	const included = `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: %s, namespace: NS}, spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}, %s}}`
	team.commit(files{
		"root/components.yaml": components,
		"root/sync.yaml": strings.Join([]string{
			kustomization("root"), kustomization("app", "postBuild: {substitute: {word: one}}"), fmt.Sprintf(included, "repo", team.repository.URL, ""),
			fmt.Sprintf(included, "joined", team.repository.URL, "include: [{repository: {name: repo}, fromPath: extra, toPath: frozen}]"),
			strings.Replace(kustomization("frozen"), "name: repo", "name: joined", 1),
		}, "\n---\n"),
		"app/all.yaml": workloads + "---\n" + configMap("b", "${word}") + "---\n" + helmRelease("shop"),
		"extra/c.yaml": configMap("c", "1"),
	})
	flux.start("source-controller")
	flux.start("kustomize-controller")
	flux.start("helm-controller")
	team.create(kustomization("root"))
	owners := []string{"root", "app", "frozen"}
	for _, name := range owners {
		team.awaitReady(name)
	}
	team.awaitRelease("shop", 1)
	joined := &sourcev1.GitRepository{ObjectMeta: team.named("joined")}
	must(t, team.Client.Patch(t.Context(), joined, team.mergePatch("spec: {suspend: true}"), client.FieldOwner("flux")))
	repository := &sourcev1.HelmRepository{ObjectMeta: team.named("charts")}
	team.patch(repository, "spec: {suspend: true}")
	watched, err := ssautil.ReadObjects(strings.NewReader(team.expand(workloads + "---\n" + configMap("b", "") + "---\n" + configMap("c", "") + "---\n" + configMap("shop", "") + "---\n" + configMap("text", ""))))
	must(t, err)
	before := team.marks(watched)

	t.Log("preflight")
	report := team.preflight(own.sluice)
	team.wantItems(report)
	t.Log(own.run(t, "preflight"))

	t.Log("over")
	flux.stop("kustomize-controller")
	flux.stop("helm-controller")
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--helm", "--storage-addr", "127.0.0.1:0")
	for _, source := range []string{"GitRepository/NS/joined", "HelmRepository/NS/charts"} {
		require.Contains(t, own.awaitLogged(t, team.expand(`"source":"`+source)), "has the artifact of a suspended source")
	}
	flux.stop("source-controller")
	for _, name := range owners {
		team.awaitOwnRun(name)
	}
	release := team.helmRelease("shop")
	team.await(release, func() bool { return release.Status.LastFinishedRun != "" })
	team.awaitRelease("shop", 1)
	require.Equal(t, before, team.marks(watched), "the move wrote to a workload")

	t.Log("back")
	team.wantItems(team.preflight(own.sluice, "--back"), "blocker GitRepository/NS/joined it is suspended", "blocker HelmRepository/NS/charts it is suspended", "unchecked sluice serve")
	must(t, own.server.Stop(syscall.SIGTERM))
	own.server = nil
	team.patch(joined, "spec: {suspend: null}")
	team.patch(repository, "spec: {suspend: null}")
	flux.start("source-controller")
	flux.start("kustomize-controller")
	flux.start("helm-controller")
	team.push(files{"README.md": "a commit that only Flux has seen"})
	for _, name := range owners[:2] {
		team.awaitReady(name)
	}
	team.request(joined)
	team.awaitReady("frozen")
	token := team.request(release)
	team.await(release, func() bool {
		return release.Status.LastHandledReconcileAt == token && isTrue(release.Status.Conditions, meta.ReadyCondition)
	})
	require.Equal(t, 1, release.Status.History.Latest().Version)
	require.Equal(t, before, team.marks(watched), "the move back wrote to a workload")
}
