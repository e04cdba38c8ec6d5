package preflight

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// download gets the artifact in a source's status from the controller that serves it.
func (s *sources) download(ctx context.Context, view sourcespec.View) (filetree.Artifact, error) {
	if view.GetArtifact() == nil {
		return filetree.Artifact{}, errNoFiles
	}
	input := view.Download()
	address, stop, err := reach(s.Config, input.Tarball.URL)
	if err != nil {
		return filetree.Artifact{}, err
	}
	defer stop()
	input.Tarball.URL = address
	last, artifact, err := s.runFetch(ctx, refOf(view), input)
	if err == nil && last.Outcome != store.Succeeded {
		why := strings.ReplaceAll(last.Message, address, view.GetArtifact().URL)
		s.add(Item{Level: Unchecked, Object: view.String(), Message: "its artifact could not be downloaded: " + why,
			Fix: "its controller must answer. Through a Service, you need get on services/proxy in the controller's namespace, and a network policy that lets the API server in"})
		return artifact, errNoFiles
	}
	return artifact, err
}

// reach returns a URL on loopback for an artifact that a Service has, which leads there through the API server.
// It returns any other URL as it is.
func reach(config *rest.Config, address string) (_ string, stop func(), err error) {
	artifact, err := url.Parse(address)
	if err != nil || proxyPath(artifact) == "" {
		return address, func() {}, nil //nolint:nilerr // the fetch reports a malformed URL
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	// Other users of this machine can reach the port, so it serves only this artifact, under a name that they cannot guess.
	secret := "/" + rand.Text()
	mux := http.NewServeMux()
	mux.Handle("GET "+secret, &httputil.ReverseProxy{
		Transport:    transport,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL = server.JoinPath(proxyPath(artifact))
			request.Out.Host = ""
		},
	})
	proxy := &http.Server{Handler: mux}
	go func() { _ = proxy.Serve(listener) }() // it ends with stop
	return "http://" + listener.Addr().String() + secret, func() { _ = proxy.Close() }, nil
}

// proxyPath returns the API server's path for a URL whose host is a Service, or "" for another URL.
// A status gives the URL, and must not lead the caller's credentials to another part of the API.
func proxyPath(artifact *url.URL) string {
	labels := strings.Split(artifact.Hostname(), ".")
	if len(labels) < 3 || labels[2] != "svc" {
		return ""
	}
	service := labels[0] + ":" + cmp.Or(artifact.Port(), "80")
	return "/api/v1/namespaces/" + labels[1] + "/services/" + service + "/proxy" + (&url.URL{Path: path.Clean("/" + artifact.Path)}).EscapedPath()
}
