package cli

import (
	"context"
	"net"
	"net/http"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/web"
)

// listenFlags say where serve answers probes and shows its page.
type listenFlags struct {
	address      string
	requireToken bool
}

func (f *listenFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "listen", "", "serve the web page, /healthz, /readyz and /metrics at `ADDR`, such as 127.0.0.1:9440")
	flags.BoolVar(&f.requireToken, "require-token", false, "have the web page ask for a Kubernetes token on loopback too, as behind a proxy")
}

func (o *serveOptions) addPage(ctx context.Context, mux *http.ServeMux, bound net.Addr, mgr manager.Manager, runs *engine.Engine, hub hubCluster) error {
	records, err := web.NewCluster(ctx, mgr.GetCache(), runs, o.sources.scope)
	if err != nil {
		return err
	}
	var guard *web.Guard
	if o.listen.requireToken || !web.IsLoopback(bound.String()) {
		guard = web.NewGuard(hub.client)
	}
	mux.Handle("/", web.Handler(ctx, records, guard))
	return nil
}
