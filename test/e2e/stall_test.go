package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

func TestAStalledWorkerCannotApplyOverANewerRun(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--stages", "watch,fetch,build,patch,namespace,postbuild")
	own.awaitLogged(t, "serving")
	url, err := os.ReadFile(filepath.Join(own.dataDir, "endpoint"))
	must(t, err)
	startApplier := func() *program.Server {
		worker, err := own.sluice.Serve(t.Context(), "--nats", string(url), "--key-file", filepath.Join(own.dataDir, "key"), "--stages", "apply")
		must(t, err)
		return worker
	}
	stalling := startApplier()
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")

	// The worker freezes with its write on the way, which arrives after two more applies.
	onTheWay := make(chan *http.Request, 1)
	own.proxy.once(http.MethodPatch, team.configMapPath("a"), func(_ http.ResponseWriter, r *http.Request) {
		_ = syscall.Kill(stalling.PID(), syscall.SIGSTOP)
		_, _ = syscall.Wait4(stalling.PID(), nil, syscall.WUNTRACED, nil) // or a thread that still runs could read the answer
		onTheWay <- r.Clone(context.Background())
	})
	team.push(files{"app/a.yaml": configMap("a", "2")})
	var late *http.Request
	select {
	case late = <-onTheWay:
	case <-patience(t).Done():
		t.Fatal("sluice never sent the write")
	}
	startApplier()
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "3")})
	team.awaitReady("app")

	answer := httptest.NewRecorder()
	own.proxy.upstream.ServeHTTP(answer, late)
	require.Equal(t, http.StatusConflict, answer.Code, answer.Body)
	team.wantConfigMaps("a=3")
}
