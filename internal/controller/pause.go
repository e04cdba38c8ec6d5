package controller

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/engine"
)

// Pause holds back the reconciles of all controllers while it is set. The zero value is not set.
type Pause struct {
	mutex sync.Mutex
	// ended is nil unless the pause is set.
	ended chan struct{}
}

// Set starts or ends the pause. Reconciles that are under way go on.
func (p *Pause) Set(paused bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case paused && p.ended == nil:
		p.ended = make(chan struct{})
	case !paused && p.ended != nil:
		close(p.ended)
		p.ended = nil
	}
}

// current returns a channel that is closed when the pause ends, or nil if it is not set.
func (p *Pause) current() <-chan struct{} {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.ended
}

// Pausable makes a reconciler wait until none of [Options.Pauses] is set, and take turns with others at large payloads.
func (e *Env) Pausable(reconciler reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		for ended := e.anyPause(); ended != nil; ended = e.anyPause() {
			select {
			case <-ended:
			case <-ctx.Done():
				return reconcile.Result{}, nil
			}
		}
		ctx, done := engine.Paced(ctx)
		defer done()
		return reconciler.Reconcile(ctx, request)
	})
}

// IsPaused reports whether any of [Options.Pauses] is set.
func (e *Env) IsPaused() bool { return e.anyPause() != nil }

func (e *Env) anyPause() <-chan struct{} {
	for _, pause := range e.Options.Pauses {
		if ended := pause.current(); ended != nil {
			return ended
		}
	}
	return nil
}
