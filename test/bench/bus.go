package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
)

// The interval outlasts the caches of payloads and heads, as a real one does. The rounds together outlast the index's longest delay.
const (
	busInterval    = 8 * time.Second
	warmUpRounds   = 2
	intervalRounds = 5
)

// busWork makes runs of one kind. Do calls begin when the measure starts, and returns how many runs have followed.
type busWork struct {
	run string
	do  func(begin func() error) (runs int, err error)
}

func (b *bench) busWork(ctx context.Context, c *cluster, running controllers, url string) []busWork {
	names := appNames(b.size)
	oneRunEach := func(sync func() (seconds, error)) func(func() error) (int, error) {
		return func(begin func() error) (int, error) {
			if err := begin(); err != nil {
				return 0, err
			}
			_, err := c.costOf(ctx, running, sync)
			return len(names), err
		}
	}
	return []busWork{
		{"a first run", oneRunEach(func() (seconds, error) { return c.createAll(ctx, names) })},
		{"a run for a commit that changes nothing of it", oneRunEach(func() (seconds, error) { return c.push(ctx, names, "README.md", "Nothing reads this.\n") })},
		{"a run at the interval", func(begin func() error) (int, error) { return c.runAtInterval(ctx, names, url, begin) }},
	}
}

// runAtInterval shortens the interval of the Kustomizations, and counts their runs for some rounds.
func (c *cluster) runAtInterval(ctx context.Context, names []string, url string, begin func() error) (runs int, err error) {
	conn, err := nats.Connect(url)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	ends, err := conn.SubscribeSync(bus.Subject(bus.Key{}, "", store.End))
	if err != nil {
		return 0, err
	}
	await := func(rounds int) error {
		for range rounds * len(names) {
			if _, err := ends.NextMsg(patience); err != nil {
				return err
			}
		}
		return nil
	}
	shorter := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"interval":%q}}`, busInterval))
	err = each(names, func(name string) error {
		k := &api.Kustomization{}
		k.Namespace = home
		k.Name = name
		return c.Client.Patch(ctx, k, shorter)
	})
	if err != nil {
		return 0, err
	}
	if err := errors.Join(await(warmUpRounds), begin()); err != nil {
		return 0, err
	}
	return intervalRounds * len(names), await(intervalRounds)
}

// measureBus finds what one run costs NATS, the index included.
func (b *bench) measureBus(ctx context.Context) error {
	if err := b.measureOneNode(ctx); err != nil {
		return err
	}
	return b.measureThreeNodes(ctx)
}

func (b *bench) measureOneNode(ctx context.Context) error {
	return b.withNATS(ctx, func(n *natsServer) error {
		return b.withFleet(ctx, b.size, b.serving(n.flags()...), func(c *cluster, running controllers) error {
			for _, work := range b.busWork(ctx, c, running, n.url) {
				var before load
				runs, err := work.do(func() (err error) {
					before, err = n.load(ctx)
					return err
				})
				after, afterErr := n.load(ctx)
				if err := errors.Join(err, afterErr); err != nil {
					return err
				}
				moved := after.ReceivedBytes + after.SentBytes - before.ReceivedBytes - before.SentBytes
				b.note(work.run+" costs NATS", fmt.Sprintf("%.1f messages, %s moved, %s stored, %s of CPU",
					float64(after.Received-before.Received)/float64(runs), moved/size(runs), (after.stored-before.stored)/size(runs), (after.cpu-before.cpu)/seconds(runs)))
			}
			return nil
		})
	})
}

func (b *bench) measureThreeNodes(ctx context.Context) error {
	keyFile, err := writeKey(b.dir)
	if err != nil {
		return err
	}
	return b.withThreeNodes(ctx, func(nodes *natscluster.Cluster) error {
		return b.withFleet(ctx, b.size, b.serving("--nats", nodes.URL(), "--key-file", keyFile), func(c *cluster, running controllers) error {
			for _, work := range b.busWork(ctx, c, running, nodes.URL()) {
				var before []seconds
				runs, err := work.do(func() (err error) {
					before, err = cpuOfEach(nodes)
					return err
				})
				if err != nil {
					return err
				}
				cost, err := busiestSince(nodes, before, runs)
				if err != nil {
					return err
				}
				b.note(work.run+" costs the busiest of three nodes", cost)
			}
			return nil
		})
	})
}

func (b *bench) withThreeNodes(ctx context.Context, use func(*natscluster.Cluster) error) error {
	dir, err := b.scratch()
	if err != nil {
		return err
	}
	nodes, err := natscluster.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer nodes.Close()
	return use(nodes)
}

// busiestSince describes what each of the runs has cost the busiest node, which bounds the whole cluster.
func busiestSince(nodes *natscluster.Cluster, before []seconds, runs int) (string, error) {
	after, err := cpuOfEach(nodes)
	var busiest seconds
	for i := range after {
		busiest = max(busiest, (after[i]-before[i])/seconds(runs))
	}
	return fmt.Sprintf("%s of CPU, so one core carries %.0f a second", busiest, 1/time.Duration(busiest).Seconds()), err
}

func cpuOfEach(nodes *natscluster.Cluster) (times []seconds, err error) {
	for _, node := range nodes.Nodes {
		used, err := consumptionOf(node.Process())
		if err != nil {
			return nil, err
		}
		times = append(times, used.cpu)
	}
	return times, nil
}
