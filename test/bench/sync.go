package main

import (
	"context"
	"slices"
	"time"
)

// settling lets what follows Ready, such as Events and the index, end before the next measure. It is not timed.
const settling = 3 * time.Second

// syncs is what one reconciler took for the fleet.
type syncs struct {
	first, overlay, base cost
	chain                seconds
	// peak is over the first three, and stored what the commit of one overlay added to the data folder.
	peak, stored size
}

type starter func(context.Context, *cluster) (controllers, error)

func (b *bench) compareSync(ctx context.Context) error {
	ours, err := b.sync(ctx, b.size, b.startSluice)
	if err != nil {
		return err
	}
	var theirs syncs
	if b.flux != "" {
		theirs, err = b.sync(ctx, b.size, b.fluxWith("kustomize-controller"))
		if err != nil {
			return err
		}
	}
	floor, err := b.floor(ctx, b.size)
	if err != nil {
		return err
	}
	compare(&b.table, "first sync", ours.first.took, theirs.first.took, "Flux; the floor is "+floor.first.took.String())
	compare(&b.table, "a commit that changes one overlay", ours.overlay.took, theirs.overlay.took, "Flux; the floor is "+floor.overlay.took.String())
	compare(&b.table, "a commit that changes one object of the base", ours.base.took, theirs.base.took, "Flux; the floor is "+floor.base.took.String())
	compare(&b.table, "a dependsOn chain of five", ours.chain, theirs.chain, "Flux")
	compare(&b.table, "peak memory over the first three", ours.peak, theirs.peak, "Flux's two controllers")
	b.note("the first sync", ours.first.String())
	b.note("the commit to one overlay", ours.overlay.String())
	b.note("the commit to the base", ours.base.String())
	b.note("stored for a commit that changes one overlay", ours.stored.String())
	return nil
}

// withFleet calls use once a reconciler has fetched the repository of a fleet of n.
func (b *bench) withFleet(ctx context.Context, n int, start starter, use func(*cluster, controllers) error) error {
	return b.withCluster(ctx, n, func(c *cluster) error {
		running, err := start(ctx, c)
		defer running.stop()
		if err == nil {
			err = c.addSource(ctx)
		}
		if err != nil {
			return err
		}
		return use(c, running)
	})
}

func (b *bench) sync(ctx context.Context, n int, start starter) (took syncs, err error) {
	err = b.withFleet(ctx, n, start, func(c *cluster, running controllers) (err error) {
		names := appNames(n)
		if err := running.rest(); err != nil {
			return err
		}
		took.first, err = c.costOf(ctx, running, func() (seconds, error) { return c.createAll(ctx, names) })
		if err != nil {
			return err
		}
		before, _ := sizeOf(c.dataDir()) // Flux has none
		took.overlay, err = c.costOf(ctx, running, func() (seconds, error) { return c.push(ctx, names, overlayFile(n/2), overlay(n/2, 3)) })
		if err != nil {
			return err
		}
		after, _ := sizeOf(c.dataDir())
		took.stored = after - before
		took.base, err = c.costOf(ctx, running, func() (seconds, error) { return c.push(ctx, names, "base/config.yaml", configMap("web", "second")) })
		if err != nil {
			return err
		}
		took.peak, err = running.peakMemory()
		if err != nil {
			return err
		}
		took.chain, err = c.timeUntilReady(ctx, chainNames(), func() error { return c.createChain(ctx) })
		return err
	})
	return took, err
}

func (c *cluster) createAll(ctx context.Context, names []string) (seconds, error) {
	return c.timeUntilReady(ctx, names, func() error {
		return each(names, func(name string) error { return c.create(ctx, kustomization(name, "overlays/"+name, "")) })
	})
}

func (c *cluster) push(ctx context.Context, names []string, file, content string) (seconds, error) {
	if err := c.commit(map[string]string{file: content}); err != nil {
		return 0, err
	}
	return c.timeUntilReady(ctx, names, func() error { return c.request(ctx, source()) })
}

// createChain makes each link before the one that it waits for, so that none is ready by luck.
func (c *cluster) createChain(ctx context.Context) error {
	links := chainNames()
	for i, name := range slices.Backward(links) {
		previous := ""
		if i > 0 {
			previous = links[i-1]
		}
		if err := c.create(ctx, kustomization(name, "overlays/"+appName(0), previous)); err != nil {
			return err
		}
	}
	return nil
}
