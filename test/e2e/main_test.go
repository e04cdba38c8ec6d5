// Package e2e runs the sluice binary against a real API server and Git server.
//
// Most tests share one cluster and one sluice serve, each in a namespace of its
// own. Those that stop the server have a cluster to themselves.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/program"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

const gitUser, gitPassword = "reader", "git-password"

// Set once, by TestMain.
var (
	binary string
	git    *gitserver.Server
	shared *cluster
	// posted has the events that were sent to postedURL.
	posted    inbox
	postedURL string
)

func TestMain(m *testing.M) {
	if suite.IsShort() {
		return
	}
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "sluice-e2e-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if binary, err = program.Build(ctx, dir); err != nil {
		return err
	}
	if git, err = gitserver.Start(gitserver.Options{TLS: true, Username: gitUser, Password: gitPassword}); err != nil {
		return err
	}
	defer git.Close()
	if shared, err = startCluster(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shared.stop()) }()
	if output, err := shared.sluice.Run(ctx, "install"); err != nil {
		return fmt.Errorf("sluice install: %w\n%s", err, output)
	}
	notifications := httptest.NewServer(&posted)
	defer notifications.Close()
	postedURL = notifications.URL
	listeners := []string{"--events-addr", postedURL, "--storage-addr", "127.0.0.1:0", "--webhook-addr", "127.0.0.1:0", "--listen", "127.0.0.1:0", "--require-token"}
	if shared.server, err = shared.sluice.Serve(ctx, append(listeners, "--helm", "--data-dir", shared.dataDir)...); err != nil {
		return err
	}
	// If no test is selected, the stop would reach the server before it handles signals.
	if _, err := shared.server.AwaitLine("serving"); err != nil {
		return err
	}
	m.Run()
	return nil
}

// cluster is a control plane, and the sluice that reaches it through a proxy.
type cluster struct {
	*controlplane.ControlPlane
	proxy   *proxy
	sluice  program.Program
	dataDir string
	server  *program.Server
}

func startCluster(dir string) (*cluster, error) {
	plane, err := controlplane.Start(dir)
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(dir, "proxied")
	proxy, err := startProxy(plane.Config, kubeconfig)
	if err != nil {
		return nil, errors.Join(err, plane.Stop())
	}
	sluice := program.Program{Binary: binary, Kubeconfig: kubeconfig}
	return &cluster{ControlPlane: plane, proxy: proxy, sluice: sluice, dataDir: filepath.Join(dir, "data")}, nil
}

func (c *cluster) stop() (err error) {
	if c.server != nil {
		err = c.server.Stop(syscall.SIGTERM)
	}
	c.proxy.Close()
	return errors.Join(err, c.Stop())
}

// ownCluster returns a cluster with no CRDs and no server yet.
func ownCluster(t *testing.T) *cluster {
	t.Helper()
	own, err := startCluster(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, own.stop()) })
	return own
}

func (c *cluster) run(t *testing.T, args ...string) string {
	t.Helper()
	output, err := c.sluice.Run(t.Context(), args...)
	if err != nil {
		t.Fatalf("sluice %v: %v\n%s", args, err, output)
	}
	return output
}

func (c *cluster) serve(t *testing.T, args ...string) {
	t.Helper()
	var err error
	c.server, err = c.sluice.Serve(context.WithoutCancel(t.Context()), args...)
	must(t, err)
}

func (c *cluster) kill(t *testing.T) {
	t.Helper()
	if c.server.Stop(syscall.SIGKILL) == nil {
		t.Fatal("sluice serve had already ended")
	}
	c.server = nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
