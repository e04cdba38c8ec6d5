package kustomization

import (
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// quietPerRender is more than one run adds to the wait of those behind it, on a small machine.
	quietPerRender = 60 * time.Millisecond
	longestQuiet   = time.Minute
)

// backlog has the Kustomizations whose runs were rendering, or waiting for a worker, when they were last reconciled.
type backlog struct {
	mutex sync.Mutex
	// rendering has the largest backlog that each has seen, since a run has waited longest when few are left.
	rendering map[client.ObjectKey]int
}

func newBacklog() *backlog { return &backlog{rendering: map[client.ObjectKey]int{}} }

func (b *backlog) set(name client.ObjectKey, isRendering bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if isRendering {
		b.rendering[name] = b.largest(name)
	} else {
		delete(b.rendering, name)
	}
}

// largest is called with the lock held.
func (b *backlog) largest(name client.ObjectKey) int { return max(b.rendering[name], len(b.rendering)) }

// quiet returns for how long a run that started silently may stay so. With a fixed time, each run
// of a large commit would write one more status to say that it waits, which lengthens the wait.
func (b *backlog) quiet(name client.ObjectKey) time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return min(max(time.Duration(b.largest(name))*quietPerRender, quietFor), longestQuiet)
}
