package cli

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/bus"
)

const (
	// requestTimeout bounds the reading of a request, but not a download.
	requestTimeout = 30 * time.Second
	drainTimeout   = 5 * time.Second
	maxHeaders     = 32 << 10
)

// probes answers at --listen.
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

// awaitCaches holds readiness back until mgr has filled its caches. A standby is ready too.
func (p *probes) awaitCaches(mgr manager.Manager) error {
	p.starting.Store(true)
	return mgr.Add(onEveryReplica(func(context.Context) error {
		p.starting.Store(false)
		return nil
	}))
}

// newHTTPServer binds at once, so that a taken address fails the start.
func newHTTPServer(ctx context.Context, name, flag, address string, handler http.Handler) (*manager.Server, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return &manager.Server{
		Name: name, Listener: listener, ShutdownTimeout: new(drainTimeout),
		Server: &http.Server{Handler: handler, ReadTimeout: requestTimeout, MaxHeaderBytes: maxHeaders},
	}, nil
}
