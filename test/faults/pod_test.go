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

	"github.com/stretchr/testify/assert"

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

func (p *pod) hasLogged(text string) bool {
	return strings.Contains(strings.Join(p.server.Load().Log(), "\n"), text)
}
