package natscluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

const configFile = "nats.conf"

// Node is one server. Its methods are for one goroutine at a time.
type Node struct {
	// Name is what JetStream calls it, and Address the host and port for clients.
	Name, Address string

	binary, dir string
	env         []string
	server      *program.Server
}

func (n *Node) configure(route string, routes, settings []string) error {
	config := fmt.Sprintf(`server_name: %s
listen: %q
jetstream { store_dir: %q }
cluster { name: test, listen: %q, no_advertise: true, routes: ["nats://%s"] }
%s
`, n.Name, n.Address, n.dir, route, strings.Join(routes, `", "nats://`), strings.Join(settings, "\n"))
	if err := os.MkdirAll(n.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(n.dir, configFile), []byte(config), 0o600)
}

// URL names this node alone.
func (n *Node) URL() string { return "nats://" + n.Address }

// Start runs the node on its ports and folder, and waits until it takes clients.
// The node outlives ctx. One that is running is left alone.
func (n *Node) Start(ctx context.Context) (err error) {
	if n.server != nil {
		return nil
	}
	n.server, err = program.Program{Binary: n.binary, Env: n.env}.Start(context.WithoutCancel(ctx), "--config", filepath.Join(n.dir, configFile))
	if err != nil {
		return err
	}
	return n.await(ctx, "Server is ready")
}

// AwaitLeader waits until the node has heard of a leader of the cluster since it
// started. Streams elect their own leaders, which may take longer.
func (n *Node) AwaitLeader(ctx context.Context) error {
	return n.await(ctx, " new ") // as in "Self is new JetStream cluster metadata leader"
}

func (n *Node) await(ctx context.Context, text string) error {
	server := n.server
	found := make(chan error, 1)
	go func() {
		_, err := server.AwaitLine(text)
		found <- err
	}()
	select {
	case err := <-found:
		return err
	case <-ctx.Done():
		return fmt.Errorf("%s has not logged %q: %w\n%s", n.Name, text, ctx.Err(), strings.Join(server.Log(), "\n"))
	}
}

// Log returns what the running node has written.
func (n *Node) Log() []string {
	if n.server == nil {
		return nil
	}
	return n.server.Log()
}

// Kill ends the node with SIGKILL, if it is running, and waits for that.
func (n *Node) Kill() {
	if n.server != nil {
		_ = n.server.Stop(syscall.SIGKILL) // it reports the signal
		n.server = nil
	}
}

// Freeze stops the node with SIGSTOP. Its connections stay open, and silent.
func (n *Node) Freeze() error { return n.signal(syscall.SIGSTOP) }

// Thaw lets a frozen node go on.
func (n *Node) Thaw() error { return n.signal(syscall.SIGCONT) }

// FillDisk makes each write of the node to a file fail, until it is started again. A limit
// on the size of its files stands in for a full volume, which only root could mount. It needs Linux.
func (n *Node) FillDisk(ctx context.Context) error {
	if n.server == nil {
		return fmt.Errorf("%s is not running", n.Name)
	}
	return exec.CommandContext(ctx, "prlimit", "--fsize=0", "--pid", strconv.Itoa(n.server.PID())).Run()
}

func (n *Node) signal(signal syscall.Signal) error {
	if n.server == nil {
		return fmt.Errorf("%s is not running", n.Name)
	}
	return syscall.Kill(n.server.PID(), signal)
}

// Process returns the node's process, or nil if it is not running.
func (n *Node) Process() *program.Server { return n.server }
