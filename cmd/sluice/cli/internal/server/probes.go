package server

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/bus"
)

// probes serves /healthz and /readyz.
type probes struct {
	mux      *http.ServeMux
	starting atomic.Bool
}

func newProbes(events *bus.Bus) *probes {
	p := &probes{mux: http.NewServeMux()}
	p.mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	p.mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case p.starting.Load():
			http.Error(w, "still starting", http.StatusServiceUnavailable)
		case !events.Connected():
			http.Error(w, "NATS is out of reach", http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, "ok")
		}
	})
	return p
}

// awaitCaches makes /readyz fail until mgr has filled its caches. A standby becomes ready too.
func (p *probes) awaitCaches(mgr manager.Manager) error {
	p.starting.Store(true)
	return mgr.Add(onEveryReplica(func(context.Context) error {
		p.starting.Store(false)
		return nil
	}))
}
