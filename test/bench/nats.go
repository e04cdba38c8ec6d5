package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/program"
)

// natsServer is one node in a process of its own, so that its cost can be told from Sluice's.
type natsServer struct {
	*program.Server
	url, monitor, dir, keyFile string
}

func (b *bench) withNATS(ctx context.Context, use func(*natsServer) error) error {
	binary, binaryErr := natscluster.Binary(ctx)
	dir, dirErr := b.scratch()
	address, addressErr := freeAddress(ctx)
	monitor, monitorErr := freeAddress(ctx)
	if err := errors.Join(binaryErr, dirErr, addressErr, monitorErr); err != nil {
		return err
	}
	keyFile, err := writeKey(dir)
	if err != nil {
		return err
	}
	n := &natsServer{url: "nats://" + address, monitor: monitor, dir: dir, keyFile: keyFile}
	host, port, _ := net.SplitHostPort(address)
	_, monitorPort, _ := net.SplitHostPort(monitor)
	n.Server, err = (program.Program{Binary: binary}).Start(ctx, "--jetstream", "--store_dir", dir, "--addr", host, "--port", port, "--http_port", monitorPort)
	if err != nil {
		return err
	}
	defer func() { _ = n.Stop(syscall.SIGTERM) }() // its work has been measured
	if _, err := n.AwaitLine("Server is ready"); err != nil {
		return err
	}
	return use(n)
}

func (n *natsServer) flags() []string { return []string{"--nats", n.url, "--key-file", n.keyFile} }

// load is what a NATS server has done so far.
type load struct {
	Received      int64 `json:"in_msgs"`
	ReceivedBytes size  `json:"in_bytes"`
	SentBytes     size  `json:"out_bytes"`
	cpu           seconds
	stored        size
}

func (n *natsServer) load(ctx context.Context) (l load, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.monitor+"/varz", nil)
	if err != nil {
		return l, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return l, err
	}
	defer response.Body.Close()
	used, usedErr := consumptionOf(n.Server)
	l.cpu = used.cpu
	l.stored, err = sizeOf(n.dir)
	return l, errors.Join(err, usedErr, json.NewDecoder(response.Body).Decode(&l))
}

// busWork is a sync that makes one kind of run for each Kustomization.
type busWork struct {
	run  string
	sync func() (seconds, error)
}

func (b *bench) busWork(ctx context.Context, c *cluster) []busWork {
	names := appNames(b.size)
	return []busWork{
		{"a run that renders and applies", func() (seconds, error) { return c.createAll(ctx, names) }},
		{"a run that reuses", func() (seconds, error) { return c.push(ctx, names, "README.md", "Nothing reads this.\n") }},
	}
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
			runs := int64(b.size)
			for _, work := range b.busWork(ctx, c) {
				before, beforeErr := n.load(ctx)
				_, err := c.costOf(ctx, running, work.sync)
				after, afterErr := n.load(ctx)
				if err := errors.Join(beforeErr, err, afterErr); err != nil {
					return err
				}
				b.note(work.run+" costs NATS", fmt.Sprintf("%d messages, %s moved, %s stored, %s of CPU",
					(after.Received-before.Received)/runs, (after.ReceivedBytes+after.SentBytes-before.ReceivedBytes-before.SentBytes)/size(runs),
					(after.stored-before.stored)/size(runs), (after.cpu-before.cpu)/seconds(runs)))
			}
			return nil
		})
	})
}

// measureThreeNodes goes by the busiest node, which bounds the whole cluster.
func (b *bench) measureThreeNodes(ctx context.Context) error {
	dir, err := b.scratch()
	if err != nil {
		return err
	}
	keyFile, err := writeKey(dir)
	if err != nil {
		return err
	}
	nodes, err := natscluster.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer nodes.Close()
	return b.withFleet(ctx, b.size, b.serving("--nats", nodes.URL(), "--key-file", keyFile), func(c *cluster, running controllers) error {
		for _, work := range b.busWork(ctx, c) {
			before, beforeErr := cpuOfEach(nodes)
			_, err := c.costOf(ctx, running, work.sync)
			after, afterErr := cpuOfEach(nodes)
			if err := errors.Join(beforeErr, err, afterErr); err != nil {
				return err
			}
			var busiest seconds
			for i := range after {
				busiest = max(busiest, (after[i]-before[i])/seconds(b.size))
			}
			b.note(work.run+" costs the busiest of three nodes", fmt.Sprintf("%s of CPU, so one core carries %.0f a second", busiest, 1/time.Duration(busiest).Seconds()))
		}
		return nil
	})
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

func writeKey(dir string) (file string, err error) {
	file = filepath.Join(dir, "key")
	return file, os.WriteFile(file, []byte(rand.Text()+rand.Text()), 0o600)
}
