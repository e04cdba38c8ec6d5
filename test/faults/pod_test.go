package faults

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// restartPause keeps a process that cannot start from spinning.
const restartPause = 500 * time.Millisecond

// pod is a process that is started again whenever it ends, as the kubelet would.
type pod struct {
	name string
	// nats has its own wire to each node.
	nats   []*wire
	server atomic.Pointer[program.Server]
}

// run keeps the pod up until the test ends.
func (p *pod) run(t *testing.T, sluice program.Program, args ...string) {
	var urls []string
	for _, w := range p.nats {
		urls = append(urls, "nats://"+w.address)
	}
	args = append(args, "--nats", strings.Join(urls, ","))
	ctx, stop := context.WithCancel(context.Background())
	started, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		var log []string
		for ctx.Err() == nil {
			server, err := sluice.Start(ctx, args...)
			if err != nil {
				assert.Error(t, ctx.Err(), "starting %s: %v", p.name, err)
				break
			}
			if p.server.Swap(server) == nil {
				close(started)
			}
			_ = server.Stop(0) // no signal: this only waits
			log = append(append(log, server.Log()...), "--- ended at "+time.Now().Format(time.RFC3339Nano))
			time.Sleep(restartPause)
		}
		text := strings.Join(log, "\n")
		assert.NotContains(t, text, "goroutine ", "%s panicked", p.name)
		assert.NoError(t, os.WriteFile(filepath.Join(t.ArtifactDir(), p.name+".log"), []byte(text), 0o600))
	}()
	t.Cleanup(func() {
		stop()
		<-ended
	})
	select {
	case <-started:
	case <-ended:
		t.FailNow()
	}
}

// signal may find the process ended already.
func (p *pod) signal(signal syscall.Signal) { _ = syscall.Kill(p.server.Load().PID(), signal) }

// childLife is long enough for a child to start a job, so that some die idle and some at work.
const childLife = 300 * time.Millisecond

// killChildren kills the process's children again and again, for as long as last blocks. Finding them needs Linux.
func (p *pod) killChildren(t *testing.T, last func()) (killed int) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		last()
	}()
	wait.UntilWithContext(ctx, func(context.Context) {
		processes, err := procfs.AllProcs()
		if err != nil {
			t.Log("cannot list processes:", err)
		}
		for _, process := range processes {
			stat, _ := process.Stat() // it may have ended
			if stat.PPID == p.server.Load().PID() && syscall.Kill(process.PID, syscall.SIGKILL) == nil {
				killed++
			}
		}
	}, childLife)
	return killed
}

func (p *pod) hasLogged(text string) bool {
	return strings.Contains(strings.Join(p.server.Load().Log(), "\n"), text)
}
