package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
)

func TestServeOnOutsideNATS(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	token := rand.Text()
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), Authorization: token, NoSigs: true})
	must(t, err)
	nats.Start()
	t.Cleanup(nats.Shutdown)
	if !nats.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	keyFile := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(keyFile, []byte(rand.Text()+rand.Text()), 0o600))
	store := []string{"--nats", "nats://" + token + "@" + nats.Addr().String(), "--key-file", keyFile}

	own.wantExit(t, 1, "run 'sluice install'", append([]string{"serve"}, store...)...)
	own.run(t, "install")

	// Two processes share the stages.
	own.serve(t, append(store, "--stages", "watch,apply,health", "--listen", "127.0.0.1:0", "--feature-gates", "StrictPostBuildSubstitutions=false")...)
	renderer, err := own.sluice.Serve(t.Context(), append([]string{"--stages", "fetch,build,patch,namespace,postbuild"}, store...)...)
	must(t, err)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "x${undefined}")})
	team.create(kustomization("app", "postBuild: {substitute: {other: z}}"))
	team.awaitReady("app")
	team.wantConfigMaps("a=x")
	must(t, renderer.Stop(syscall.SIGTERM))

	probes := listenerOf(t, own.server, "health probe")
	awaitProbe(t, probes+"/readyz", http.StatusOK)
	nats.Shutdown()
	awaitProbe(t, probes+"/readyz", http.StatusServiceUnavailable)
	awaitProbe(t, probes+"/healthz", http.StatusOK)

	must(t, own.server.Stop(syscall.SIGTERM))
	for _, line := range own.server.Log() {
		if !json.Valid([]byte(line)) || strings.Contains(line, token) {
			t.Errorf("a log line is not JSON, or holds the NATS token: %s", line)
		}
	}
}

func TestServeRefusesWrongCalls(t *testing.T) {
	t.Parallel()
	shared.wantExit(t, 2, `"deploy" is none of watch, fetch`, "serve", "--data-dir", t.TempDir(), "--stages", "deploy")
	shared.wantExit(t, 2, `"loud" is none of debug`, "serve", "--data-dir", t.TempDir(), "--log-level", "loud")
	shared.wantExit(t, 2, "--watch-label-selector: ", "serve", "--data-dir", t.TempDir(), "--watch-label-selector", "a in b")
	shared.wantExit(t, 2, "--events-addr must be", "serve", "--data-dir", t.TempDir(), "--events-addr", "no-scheme")
}

func (c *cluster) wantExit(t *testing.T, status int, message string, args ...string) {
	t.Helper()
	output, err := c.sluice.Run(patience(t), args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != status || !strings.Contains(output, message) {
		t.Fatalf("sluice %v: %v, want exit status %d and %q:\n%s", args, err, status, message, output)
	}
}

// awaitProbe asks again and again, as a kubelet does.
func awaitProbe(t *testing.T, url string, status int) {
	t.Helper()
	err := wait.PollUntilContextCancel(patience(t), 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false, err
		}
		return response.StatusCode == status, response.Body.Close()
	})
	if err != nil {
		t.Fatalf("%s never answered %d: %v", url, status, err)
	}
}

// follow starts a command that prints until it is interrupted, which must end it with status 0
// when the test is over. next requires its next line to match.
func (c *cluster) follow(t *testing.T, args ...string) (next func(pattern string)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	command := c.sluice.Command(ctx, args...)
	stdout, err := command.StdoutPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() {
		defer cancel()
		must(t, command.Process.Signal(os.Interrupt))
		must(t, command.Wait())
	})
	lines := bufio.NewScanner(stdout)
	return func(pattern string) {
		t.Helper()
		require.True(t, lines.Scan(), "no line matches %s", pattern)
		require.Regexp(t, pattern, lines.Text())
	}
}
