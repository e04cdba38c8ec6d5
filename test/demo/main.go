// Command demo starts a control plane, a Git server and sluice serve on loopback,
// makes two commits, shows the second arriving, and removes all that it started.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "sluice-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	d := &demo{out: os.Stdout, dataDir: filepath.Join(dir, "data")}
	fmt.Fprintln(d.out, "==> Starting kube-apiserver, etcd, a Git server and sluice serve")
	d.sluice.Binary, err = program.Build(ctx, dir)
	if err != nil {
		return err
	}
	d.cluster, err = controlplane.Start(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cluster.Stop()) }()
	git, err := gitserver.Start(gitserver.Options{})
	if err != nil {
		return err
	}
	defer git.Close()
	d.repository, err = git.Create("shop")
	if err != nil {
		return err
	}
	d.sluice.Kubeconfig = d.cluster.Kubeconfig
	if output, err := d.sluice.Run(ctx, "install"); err != nil {
		return fmt.Errorf("sluice install: %w\n%s", err, output)
	}
	server, err := d.sluice.Serve(ctx, "--data-dir", d.dataDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop(syscall.SIGTERM)) }()
	return d.play(ctx)
}
