package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// controllers are the processes that reconcile one cluster.
type controllers []*program.Server

func (b *bench) startSluice(ctx context.Context, c *cluster) (controllers, error) {
	return b.serving("--data-dir", c.dataDir())(ctx, c)
}

func (b *bench) serving(flags ...string) starter {
	return func(ctx context.Context, c *cluster) (controllers, error) {
		server, err := c.program(b.sluice).Serve(ctx, flags...)
		if err == nil {
			_, err = server.AwaitLine("serving")
		}
		return controllers{server}, err
	}
}

func (c *cluster) dataDir() string { return filepath.Join(c.dir, "data") }

// fluxWith starts source-controller and one other of Flux's controllers.
func (b *bench) fluxWith(applier string) starter {
	return func(ctx context.Context, c *cluster) (controllers, error) { return b.startFlux(ctx, c, applier) }
}

func (b *bench) startFlux(ctx context.Context, c *cluster, applier string) (started controllers, err error) {
	storage := filepath.Join(c.dir, "artifacts")
	address, err := freeAddress(ctx)
	if err := errors.Join(err, os.Mkdir(storage, 0o700)); err != nil {
		return nil, err
	}
	for name, own := range map[string][]string{
		"source-controller": {"--storage-path=" + storage, "--storage-addr=" + address, "--storage-adv-addr=" + address},
		applier:             nil,
	} {
		common := []string{"--concurrent=10", "--requeue-dependency=5s", "--metrics-addr=0", "--health-addr=127.0.0.1:0"}
		server, err := c.program(filepath.Join(b.flux, name)).Start(ctx, append(common, own...)...)
		if err != nil {
			return started, err
		}
		started = append(started, server)
		if _, err := server.AwaitLine("Starting workers"); err != nil {
			return started, err
		}
	}
	return started, nil
}

func (c controllers) stop() {
	for _, server := range c {
		if server != nil {
			_ = server.Stop(syscall.SIGTERM) // its work has been measured
		}
	}
}

// rest waits until the processes have nearly nothing to do, so that no measure pays for the one before it.
func (c controllers) rest() error {
	for before := seconds(-settling); ; time.Sleep(settling) {
		cpu, err := c.cpu()
		if err != nil || cpu-before < seconds(settling/10) {
			return err
		}
		before = cpu
	}
}

// cpu adds up the CPU time that the processes have used so far.
func (c controllers) cpu() (total seconds, err error) {
	for _, server := range c {
		used, err := consumptionOf(server)
		if err != nil {
			return 0, err
		}
		total += used.cpu
	}
	return total, nil
}

// peakMemory adds up the most that each process has had resident.
func (c controllers) peakMemory() (peak size, err error) {
	for _, server := range c {
		used, err := consumptionOf(server)
		if err != nil {
			return 0, err
		}
		peak += used.peak
	}
	return peak, nil
}

// sizeOf leaves out the list of subjects that NATS saves on a timer, since its first save would count as the cost of a commit.
func sizeOf(dir string) (total size, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "index.db" {
			if info, err := entry.Info(); err == nil { // NATS may have replaced it
				total += size(info.Size())
			}
		}
		return err
	})
	return total, err
}
