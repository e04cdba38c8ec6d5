// Package natscluster runs a JetStream cluster of three processes on loopback.
package natscluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Size is the number of nodes.
const Size = 3

// Cluster is three nats-server processes. They do not advertise each other, so
// a client knows only the addresses that it is given, which may be proxies.
type Cluster struct{ Nodes []*Node }

// Start runs a cluster that keeps its files in dir, and waits until it has a
// leader. Each of settings is added to every node's configuration.
func Start(ctx context.Context, dir string, settings ...string) (*Cluster, error) {
	cluster, err := New(ctx, dir, settings...)
	if err != nil {
		return nil, err
	}
	if err := cluster.Start(ctx); err != nil {
		cluster.Close()
		return nil, err
	}
	return cluster, nil
}

// New returns a cluster that has its addresses, and is not running yet.
func New(ctx context.Context, dir string, settings ...string) (*Cluster, error) {
	binary, err := Binary(ctx)
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(2 * Size)
	if err != nil {
		return nil, err
	}
	clients := addresses[:Size]
	routes := addresses[Size:]
	cluster := &Cluster{}
	for i := range Size {
		name := fmt.Sprintf("n%d", i)
		node := &Node{Name: name, Address: clients[i], binary: binary, dir: filepath.Join(dir, name)}
		if err := node.configure(routes[i], routes, settings); err != nil {
			return nil, err
		}
		cluster.Nodes = append(cluster.Nodes, node)
	}
	return cluster, nil
}

// Binary builds the nats-server of go.mod into Go's cache, and returns its path.
func Binary(ctx context.Context) (string, error) {
	// Two builds at once write the same file, which cannot be run until both have ended.
	unlock, err := lockedfile.MutexAt(filepath.Join(os.TempDir(), fmt.Sprintf("sluice-nats-server-%d.lock", os.Getuid()))).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	path, err := exec.CommandContext(ctx, "go", "tool", "-n", "github.com/nats-io/nats-server/v2").Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w\n%s", err, exit.Stderr)
	}
	if err != nil {
		return "", fmt.Errorf("building nats-server: %w", err)
	}
	return strings.TrimSpace(string(path)), nil
}

// Start runs the nodes, none of which may be running, and waits until each knows a leader.
func (c *Cluster) Start(ctx context.Context) error {
	for _, node := range c.Nodes {
		if err := node.Start(ctx); err != nil {
			return err
		}
	}
	for _, node := range c.Nodes {
		if err := node.AwaitLeader(ctx); err != nil {
			return err
		}
	}
	return nil
}

// URL lists all nodes, as --nats takes them.
func (c *Cluster) URL() string {
	var urls []string
	for _, node := range c.Nodes {
		urls = append(urls, node.URL())
	}
	return strings.Join(urls, ",")
}

// Close kills all nodes.
func (c *Cluster) Close() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// freeAddresses picks ports below those that the kernel hands out, so that no
// outgoing connection takes the port of a node while it is down.
func freeAddresses(count int) (addresses []string, err error) {
	const lowest, span, tries = 12000, 20000, 100
	for range tries {
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", lowest+rand.N(span)))
		if err != nil {
			continue
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
		if len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, fmt.Errorf("finding free ports: %w", err)
}
