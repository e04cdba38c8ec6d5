package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/internal/web"
)

// Endpoints are the HTTP addresses of serve. An empty address is not used.
type Endpoints struct {
	// Listen serves the probes and the metrics, and in a controller the web page.
	Listen string
	// RequireToken makes the page ask for a Kubernetes token on loopback too.
	RequireToken bool
	// Storage serves the sources' artifacts. StorageAdvertised replaces it in the artifacts' URLs.
	Storage, StorageAdvertised string
	// Webhook receives push webhooks.
	Webhook string
	// Events is the URL of Flux's notification-controller.
	Events string
}

const (
	// requestTimeout bounds the reading of a request, but not a download.
	requestTimeout = 30 * time.Second
	drainTimeout   = 5 * time.Second
	maxHeaders     = 32 << 10
)

// Listen returns an HTTP server that is bound but not started, so that an address in use fails at startup.
// flag names the address in the error.
func Listen(ctx context.Context, name, flag, address string, handler http.Handler) (*manager.Server, error) {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return &manager.Server{
		Name: name, Listener: listener, ShutdownTimeout: new(drainTimeout),
		Server: &http.Server{Handler: handler, ReadTimeout: requestTimeout, MaxHeaderBytes: maxHeaders},
	}, nil
}

// storageURL follows source-controller: no host means localhost, and 0.0.0.0 this machine's name.
func (e Endpoints) storageURL(bound net.Addr) string {
	if IsHTTP(e.StorageAdvertised) {
		return strings.TrimSuffix(e.StorageAdvertised, "/")
	}
	host, _, _ := net.SplitHostPort(e.Storage)
	if host == "0.0.0.0" {
		host, _ = os.Hostname()
	}
	_, port, _ := net.SplitHostPort(bound.String())
	return "http://" + cmp.Or(e.StorageAdvertised, net.JoinHostPort(cmp.Or(host, "localhost"), port))
}

// addEndpoint serves handler once the caches are filled. A standby serves it too, because a Service
// cannot tell a standby from the leader.
func addEndpoint(ctx context.Context, mgr manager.Manager, name, address string, handler http.Handler) (net.Addr, error) {
	endpoint, err := Listen(ctx, name, "--"+name+"-addr", address, handler)
	if err != nil {
		return nil, err
	}
	return endpoint.Listener.Addr(), mgr.Add(onEveryReplica(endpoint.Start))
}

// IsHTTP reports whether address is an http:// or https:// URL with a host.
func IsHTTP(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return false
	}
	return parsed.Scheme == "http" || parsed.Scheme == "https"
}

// addPage adds the web page to mux. On loopback it logs a link that opens the page without a Kubernetes token.
func (s *server) addPage(ctx context.Context, mgr manager.Manager, mux *http.ServeMux, bound net.Addr) error {
	records, err := web.NewCluster(ctx, mgr, s.engine, s.claim)
	if err != nil {
		return err
	}
	guard := web.NewGuard(s.client)
	if web.IsLoopback(bound.String()) && !s.Endpoints.RequireToken {
		var link string
		guard, link = web.NewLoopbackGuard(s.client, bound)
		s.Logger.Info("open the web page", zap.String("link", link))
	}
	mux.Handle("/", web.Handler(ctx, records, guard))
	return nil
}
