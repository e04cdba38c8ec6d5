package kustomization

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// quietPerRender is more than one run adds to the wait of those behind it, on a small machine.
	quietPerRender = 60 * time.Millisecond
	longestQuiet   = time.Minute
)

// backlog has the Kustomizations whose runs were rendering, or waiting for a worker, when they were last reconciled.
type backlog struct {
	mutex     sync.Mutex
	rendering sets.Set[client.ObjectKey]
}

func newBacklog() *backlog { return &backlog{rendering: sets.New[client.ObjectKey]()} }

func (b *backlog) set(name client.ObjectKey, isRendering bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if isRendering {
		b.rendering.Insert(name)
	} else {
		b.rendering.Delete(name)
	}
}

// quiet returns for how long a run that started silently may stay so. With a fixed time, each run
// of a large commit would write one more status to say that it waits, which lengthens the wait.
func (b *backlog) quiet() time.Duration {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return min(max(time.Duration(len(b.rendering))*quietPerRender, quietFor), longestQuiet)
}
