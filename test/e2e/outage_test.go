package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// awaitUnknown waits until Ready is Unknown with reason, and its message holds text.
func (e *team) awaitUnknown(object controller.Object, reason, text string) {
	e.t.Helper()
	e.await(object, func() bool {
		ready := condition(object.GetConditions(), meta.ReadyCondition)
		return ready.Status == metav1.ConditionUnknown && ready.Reason == reason && strings.Contains(ready.Message, text)
	})
}

func TestObjectsNameTheStageThatHasNoWorker(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	flags := append(outsideStore(t), "--stages")
	own.server = own.serveBeside(t, nil, append(flags, "watch", "--helm")...)
	t.Cleanup(func() { own.server = nil })
	startWorkers := func() *program.Server {
		return own.serveBeside(t, nil, append(flags, "fetch,lookup,apply,health,"+renderingStages)...)
	}
	workers := startWorkers()
	team := newTeam(t, own, files{"app/a.yaml": configMap("'${cluster}'", "1"), "other/o.yaml": configMap("o", "1")})
	team.serveCharts(shop("1.0.0", nil))
	team.addCluster("eu")
	team.create(kustomization("other"))
	team.create(helmRelease("web", correctsDrift))
	team.create(fleetOf([]string{"eu"}))
	other := team.awaitReady("other")
	web := team.awaitRelease("web", 1)
	f := team.awaitFleet(fleet.Complete, "eu=Healthy")

	must(t, workers.Stop(syscall.SIGTERM))
	team.request(team.source())
	team.request(other)
	team.patch(team.configMap("web"), "data: {value: drifted}")
	team.patch(f, "spec: {template: {spec: {nameSuffix: -new}}}")
	team.awaitUnknown(web, controller.NoWorkerReason, "the stage apply")
	for _, object := range []controller.Object{team.source(), other, f} {
		team.awaitUnknown(object, controller.NoWorkerReason, "the stage fetch")
	}
	team.awaitEvent(team.namespace, controller.NoWorkerReason, "the stage apply")
	own.awaitLogged(t, "the stage apply")

	startWorkers()
	team.awaitReady("other")
	team.awaitRelease("web", 1)
	team.awaitFleet(fleet.Complete, "eu=Healthy")
}

func TestAnOutageOfNATSShows(t *testing.T) {
	t.Parallel()
	options := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}
	startNATS := func() *server.Server {
		nats, err := server.NewServer(options)
		must(t, err)
		nats.Start()
		t.Cleanup(nats.Shutdown)
		require.True(t, nats.ReadyForConnections(time.Minute))
		options = options.Clone() // it now has the port
		return nats
	}
	nats := startNATS()
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte(rand.Text()+rand.Text()), 0o600))
	own := ownCluster(t)
	own.run(t, "install")
	own.server = own.serveBeside(t, nil, "--nats", nats.ClientURL(), "--key-file", keyFile, "--listen", "127.0.0.1:0")
	t.Cleanup(func() { own.server = nil })
	team := teamOfLetters(t, own)
	team.push(files{"fleet/a.yaml": configMap("'${cluster}'", "1")})
	team.addCluster("eu")
	team.create(strings.Replace(fleetOf([]string{"eu"}), "./app", "./fleet", 1))
	f := team.awaitFleet(fleet.Complete, "eu=Healthy")
	all := []controller.Object{team.source(), team.awaitReady("app"), f}
	metrics := team.scrapeTarget(own.server)
	metrics.shows("sluice_nats_up 1")

	nats.Shutdown()
	metrics.shows("sluice_nats_up 0")
	for _, object := range all {
		team.awaitUnknown(object, controller.StoreUnavailableReason, "NATS")
	}
	own.awaitLogged(t, "NATS does not answer")

	startNATS()
	metrics.shows("sluice_nats_up 1")
	for _, object := range all {
		team.await(object, func() bool { return controller.IsReady(object) })
	}
}
