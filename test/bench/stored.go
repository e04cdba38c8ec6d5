package main

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/store"
)

// storedCommits is about as many commits as one pack of events holds, so that the measure includes the start of a pack.
const storedCommits = 40

// measureStored tells what a commit that changes one overlay adds to the store for good.
func (b *bench) measureStored(ctx context.Context) error {
	return b.withFleet(ctx, b.size, b.startSluice, func(c *cluster, _ controllers) error {
		names := appNames(b.size)
		commit := func(from, to int) (err error) {
			for i := from; i < to && err == nil; i++ {
				_, err = c.push(ctx, names, overlayFile(i*37%b.size), overlay(i*37%b.size, i+3))
			}
			return err
		}
		if _, err := c.createAll(ctx, names); err != nil {
			return err
		}
		if err := commit(0, 3); err != nil {
			return err
		}
		before, err := c.pack(ctx)
		if err != nil {
			return err
		}
		if err := commit(3, 3+storedCommits); err != nil {
			return err
		}
		after, err := c.pack(ctx)
		b.note(fmt.Sprintf("stored for each of %d commits that change one overlay, once packed", storedCommits), ((after - before) / storedCommits).String())
		return err
	})
}

// pack does now what the controller does at its next trim, and returns the store's size.
func (c *cluster) pack(ctx context.Context) (size, error) {
	time.Sleep(settling)
	visited, err := bus.Visit(ctx, c.dataDir())
	if err != nil {
		return 0, err
	}
	defer visited.Close()
	key, err := store.FolderKey(c.dataDir())
	if err != nil {
		return 0, err
	}
	runs, err := engine.New(ctx, visited, key, zap.NewNop())
	if err != nil {
		return 0, err
	}
	if err := history.New(visited, runs.Content).CatchUp(ctx); err != nil {
		return 0, err
	}
	if err := (&retention.Keeper{Engine: runs}).Pack(ctx); err != nil {
		return 0, err
	}
	usage, err := visited.Usage(ctx)
	return size(usage.Used), err
}
