package target

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

// throughAgent returns the hub's access to a cluster that has an agent. The agent impersonates the ServiceAccount, or its own default.
func (r *Resolver) throughAgent(ctx context.Context, namespace string, spec *api.KustomizationSpec) (*Target, error) {
	if spec.KubeConfig.SecretRef == nil {
		return nil, fieldError(secretField, "an agent needs the Secret with its key")
	}
	secret := client.ObjectKey{Namespace: namespace, Name: spec.KubeConfig.SecretRef.Name}
	if err := r.read(ctx, secretField, secret, &corev1.Secret{}); err != nil {
		return nil, err
	}
	id := fmt.Sprintf("agent %q %q %q", secret, spec.Member.Cluster, spec.ServiceAccountName)
	remote, err := cached(&r.mutex, r.clusters, id, func() (*cluster, error) {
		return newCluster(id, &rest.Config{Host: "http://agent.invalid", Transport: r.options.Tunnel(namespace, spec)})
	})
	if err != nil {
		return nil, err
	}
	return r.target(remote, client.ObjectKey{})
}

// Send makes one request to the target's API server. Only the path and the query of address count.
func (t *Target) Send(ctx context.Context, method string, address url.URL, header http.Header, body []byte) (*http.Response, error) {
	server, _, err := rest.DefaultServerUrlFor(t.Config)
	if err != nil {
		return nil, err
	}
	server = server.JoinPath(path.Clean("/" + address.Path))
	server.RawQuery = address.RawQuery
	request, err := http.NewRequestWithContext(ctx, method, server.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	return t.http.Do(request)
}
