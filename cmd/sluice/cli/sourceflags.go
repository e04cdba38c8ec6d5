package cli

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/notify"
	"github.com/sluice-gitops/sluice/internal/controller/setup"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/internal/controller/webhook"
)

// sourceFlags say which objects serve reconciles, and how it meets Flux's other controllers.
type sourceFlags struct {
	scope    controller.Scope
	selector string

	storageAddr, advertisedAddr, webhookAddr, eventsAddr string
}

func (f *sourceFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.scope.FluxSources, "flux-sources", false, "leave the sources to Flux's source-controller, and download its artifacts")
	flags.BoolVar(&f.scope.Helm, "helm", false, "reconcile HelmReleases too, in place of Flux's helm-controller")
	flags.StringVar(&f.selector, "watch-label-selector", "", "reconcile only the objects that match `SELECTOR`")
	flags.StringVar(&f.storageAddr, "storage-addr", "", "serve the sources' artifacts at `ADDR`, such as :9090")
	flags.StringVar(&f.advertisedAddr, "storage-adv-addr", "", "write `HOST` into the artifacts' URLs, in place of --storage-addr")
	flags.StringVar(&f.webhookAddr, "webhook-addr", "", "take push webhooks at `ADDR`, such as :9292")
	flags.StringVar(&f.eventsAddr, "events-addr", "", "also post Events to the notification-controller at `URL`")
}

func (f *sourceFlags) check(watching bool) (err error) {
	if f.scope.Selector, err = labels.Parse(f.selector); err != nil {
		return usagef("--watch-label-selector: %v", err)
	}
	switch {
	case f.eventsAddr != "" && !isHTTP(f.eventsAddr):
		return usagef("--events-addr must be an http:// or https:// URL")
	case f.advertisedAddr != "" && f.storageAddr == "":
		return usagef("--storage-adv-addr needs --storage-addr")
	case f.storageAddr != "" && f.scope.FluxSources:
		return usagef("--storage-addr has nothing to serve with --flux-sources")
	case !watching && cmp.Or(f.storageAddr, f.webhookAddr, f.eventsAddr) != "":
		return usagef("--storage-addr, --webhook-addr and --events-addr need %s in --stages", watchRole)
	}
	return nil
}

func isHTTP(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// watch adds the controllers to mgr, and the servers that go with them.
func (f *sourceFlags) watch(ctx context.Context, mgr manager.Manager, runs *engine.Engine, options controller.Options) error {
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	options.Scope, options.Events = f.scope, notify.NewRecorder(ctx, core.Events(""), mgr.GetScheme(), f.eventsAddr)
	if f.storageAddr != "" {
		bound, err := addServer(ctx, mgr, "storage", f.storageAddr, source.Handler(controller.NewEnv(mgr, runs, options)))
		if err != nil {
			return err
		}
		options.StorageURL = f.storageURL(bound)
	}
	if f.webhookAddr != "" {
		hooks := webhook.Handler(client.WithFieldOwner(mgr.GetClient(), controller.FieldManager), mgr.GetAPIReader())
		if _, err := addServer(ctx, mgr, "webhook", f.webhookAddr, hooks); err != nil {
			return err
		}
	}
	return setup.Controllers(ctx, mgr, controller.NewEnv(mgr, runs, options))
}

// storageURL follows source-controller: no host means localhost, and 0.0.0.0 this machine's name.
func (f *sourceFlags) storageURL(bound net.Addr) string {
	if isHTTP(f.advertisedAddr) {
		return strings.TrimSuffix(f.advertisedAddr, "/")
	}
	host, _, _ := net.SplitHostPort(f.storageAddr)
	if host == "0.0.0.0" {
		host, _ = os.Hostname()
	}
	_, port, _ := net.SplitHostPort(bound.String())
	return "http://" + cmp.Or(f.advertisedAddr, net.JoinHostPort(cmp.Or(host, "localhost"), port))
}

// addServer answers when the caches are filled, also in a standby: a Service cannot tell the two apart.
func addServer(ctx context.Context, mgr manager.Manager, name, address string, handler http.Handler) (net.Addr, error) {
	server, err := newHTTPServer(ctx, name, "--"+name+"-addr", address, handler)
	if err != nil {
		return nil, err
	}
	return server.Listener.Addr(), mgr.Add(onEveryReplica(server.Start))
}
