package main

import (
	"context"
	"errors"
	"slices"
	"time"
)

// settling lets what follows Ready, such as Events and the index, end before the next measure. It is not timed.
const settling = 3 * time.Second

// syncs is what one reconciler took for the fleet.
type syncs struct {
	first, overlay, base, chain seconds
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
		theirs, err = b.sync(ctx, b.size, b.startFlux)
		if err != nil {
			return err
		}
	}
	floor, err := b.floor(ctx)
	if err != nil {
		return err
	}
	compare(&b.table, "first sync", ours.first, theirs.first, "Flux; the floor is "+floor.first.String())
	compare(&b.table, "a commit that changes one overlay", ours.overlay, theirs.overlay, "Flux; the floor is "+floor.overlay.String())
	compare(&b.table, "a commit that changes one object of the base", ours.base, theirs.base, "Flux; the floor is "+floor.base.String())
	compare(&b.table, "a dependsOn chain of five", ours.chain, theirs.chain, "Flux")
	compare(&b.table, "peak memory over the first three", ours.peak, theirs.peak, "Flux's two controllers")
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
	err = b.withFleet(ctx, n, start, func(c *cluster, running controllers) error {
		names := appNames(n)
		for _, step := range []func() error{
			func() (err error) {
				took.first, err = c.createAll(ctx, names)
				return err
			},
			func() (err error) {
				before, _ := sizeOf(c.dataDir()) // Flux has none
				took.overlay, err = c.push(ctx, names, overlayFile(n/2), overlay(n/2, 3))
				err = errors.Join(err, running.rest())
				after, _ := sizeOf(c.dataDir())
				took.stored = after - before
				return err
			},
			func() (err error) {
				took.base, err = c.push(ctx, names, "base/config.yaml", configMap("web", "second"))
				if err == nil {
					took.peak, err = running.peakMemory()
				}
				return err
			},
			func() (err error) {
				took.chain, err = c.timeUntilReady(ctx, chainNames(), func() error { return c.createChain(ctx) })
				return err
			},
		} {
			if err := errors.Join(running.rest(), step()); err != nil {
				return err
			}
		}
		return nil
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
