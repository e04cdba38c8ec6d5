package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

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

func writeKey(dir string) (file string, err error) {
	file = filepath.Join(dir, "key")
	return file, os.WriteFile(file, []byte(rand.Text()+rand.Text()), 0o600)
}
