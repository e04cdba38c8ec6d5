// Package program builds the sluice binary and runs it as a user would.
package program

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

const module = "github.com/sluice-gitops/sluice"

// coverVariable names the folder in which the binary records its coverage. make cover sets it.
const coverVariable = "SLUICE_COVER_DIR"

// Build compiles sluice into dir, and returns its path.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "sluice")
	args := []string{"build", "-ldflags=-w", "-o", binary}
	if os.Getenv(coverVariable) != "" {
		args = append(args, "-cover", "-coverpkg="+module+"/...")
	}
	output, err := exec.CommandContext(ctx, "go", append(args, module+"/cmd/sluice")...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building sluice: %w\n%s", err, output)
	}
	return binary, nil
}

// Program is a binary that knows one cluster, and nothing of the user's environment.
type Program struct {
	Binary     string
	Kubeconfig string
	// Env has further variables, each as NAME=VALUE.
	Env []string
}

// Run runs a command to its end, and returns its stdout and stderr together.
func (p Program) Run(ctx context.Context, args ...string) (string, error) {
	output, err := p.Command(ctx, args...).CombinedOutput()
	return string(output), err
}

// Command returns a command that has yet to start.
func (p Program) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, p.Binary, args...)
	command.Env = append([]string{"KUBECONFIG=" + p.Kubeconfig}, p.Env...)
	if dir := os.Getenv(coverVariable); dir != "" {
		command.Env = append(command.Env, "GOCOVERDIR="+dir)
	}
	return command
}

// Server is a running sluice serve.
type Server struct {
	Args    []string
	process *os.Process

	mutex   sync.Mutex
	changed *sync.Cond
	lines   []string
	ended   bool
	exit    error
}

// Serve starts sluice serve. It is killed when ctx ends.
func (p Program) Serve(ctx context.Context, args ...string) (*Server, error) {
	return p.Start(ctx, append([]string{"serve"}, args...)...)
}

// Start starts any command that runs until it is stopped.
func (p Program) Start(ctx context.Context, args ...string) (*Server, error) {
	command := p.Command(ctx, args...)
	stderr, err := command.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	server := &Server{Args: args, process: command.Process}
	server.changed = sync.NewCond(&server.mutex)
	go func() {
		lines := bufio.NewScanner(stderr)
		lines.Buffer(nil, 1<<20)
		for lines.Scan() {
			server.update(func() { server.lines = append(server.lines, lines.Text()) })
		}
		exit := command.Wait()
		server.update(func() {
			server.ended = true
			server.exit = exit
		})
	}()
	return server, nil
}

func (s *Server) update(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
	s.changed.Broadcast()
}

// AwaitLine returns the first line of the log that holds text.
func (s *Server) AwaitLine(text string) (string, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for next := 0; ; s.changed.Wait() {
		for ; next < len(s.lines); next++ {
			if strings.Contains(s.lines[next], text) {
				return s.lines[next], nil
			}
		}
		if s.ended {
			return "", fmt.Errorf("sluice ended without logging %q:\n%s", text, strings.Join(s.lines, "\n"))
		}
	}
}

// Log returns the lines that the server has written so far.
func (s *Server) Log() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.lines[:len(s.lines):len(s.lines)]
}

// Stop sends signal, and returns how the server ended: nil for exit status 0.
func (s *Server) Stop(signal syscall.Signal) error {
	_ = s.process.Signal(signal) // it may have ended already
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for !s.ended {
		s.changed.Wait()
	}
	return s.exit
}
