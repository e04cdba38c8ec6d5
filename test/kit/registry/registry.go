// Package registry runs an OCI registry on loopback, and fills it with the real
// flux and cosign programs.
package registry

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// Options say how clients reach a [Registry]. The zero value is open, plain HTTP.
type Options struct {
	// TLS serves HTTPS, with the certificate that CA returns.
	TLS bool
	// Client, if set, is required as a TLS certificate.
	Client *loopback.Certificate
	// Username and Password, if set, are required as basic authentication.
	Username, Password string
	// Referrers turns on the API of that name. Without it, clients keep a tag in its place.
	Referrers bool
}

// Registry is go-containerregistry's, in memory.
type Registry struct {
	loopback.Server
	// Admin is the host and port of a second listener, which needs no login. Tests push to it.
	Admin string

	options   Options
	admin     loopback.Server
	downloads atomic.Int64
}

// Start starts an empty registry.
func Start(options Options) *Registry {
	backend := registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(options.Referrers))
	r := &Registry{options: options, admin: loopback.Serve(backend, false, nil)}
	r.Admin = r.admin.Address()
	r.Server = loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		username, password, _ := request.BasicAuth()
		loggedIn := username == options.Username && password == options.Password
		if options.Username != "" && !loggedIn {
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		if strings.Contains(request.URL.Path, "/blobs/") {
			r.downloads.Add(1)
		}
		backend.ServeHTTP(w, request)
	}), options.TLS, options.Client)
	return r
}

// Close stops the registry.
func (r *Registry) Close() {
	r.Server.Close()
	r.admin.Close()
}

// Repository returns spec.url for a repository.
func (r *Registry) Repository(name string) string { return "oci://" + r.Address() + "/" + name }

// Downloads counts the requests for blobs so far.
func (r *Registry) Downloads() int { return int(r.downloads.Load()) }

// DockerConfig returns the .dockerconfigjson of a pull secret, with the registry's login under scope.
func (r *Registry) DockerConfig(scope string) string {
	login := map[string][]byte{"auth": []byte(r.options.Username + ":" + r.options.Password)}
	config, _ := json.Marshal(map[string]map[string]map[string][]byte{"auths": {scope: login}}) // maps of bytes always encode
	return string(config)
}
