package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/engine"
)

// probes serves /healthz and /readyz.
type probes struct {
	mux      *http.ServeMux
	starting atomic.Bool
	// standby is set until the controller leads. A standby is ready on a full store, or an upgrade
	// could not replace a leader that makes no room.
	standby atomic.Bool
}

func newProbes(runs *engine.Engine) *probes {
	p := &probes{mux: http.NewServeMux()}
	p.mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	p.mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch full := runs.Full(); {
		case p.starting.Load():
			http.Error(w, "still starting", http.StatusServiceUnavailable)
		case !runs.Bus.Connected():
			http.Error(w, "NATS is out of reach", http.StatusServiceUnavailable)
		case full != nil && !p.standby.Load():
			http.Error(w, full.Error(), http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, "ok")
		}
	})
	return p
}

// awaitCaches makes /readyz fail until mgr has filled its caches. A standby becomes ready too.
func (p *probes) awaitCaches(mgr manager.Manager) error {
	p.starting.Store(true)
	p.standby.Store(true)
	return errors.Join(mgr.Add(onEveryReplica(clearing(&p.starting))), mgr.Add(clearing(&p.standby)))
}

func clearing(flag *atomic.Bool) manager.RunnableFunc {
	return func(context.Context) error {
		flag.Store(false)
		return nil
	}
}
