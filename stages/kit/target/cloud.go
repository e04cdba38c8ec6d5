package target

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// CloudLogin asks a cloud for access to the cluster that a ConfigMap's data describes.
type CloudLogin func(ctx context.Context, namespace string, settings map[string]string) (Login, error)

// Login is access to a cluster, for a time.
type Login struct {
	Address string
	CA      []byte
	Token   string
	Expiry  time.Time
}

// fromCloud reaches a cluster of EKS, AKS or GKE.
func (r *Resolver) fromCloud(ctx context.Context, settings *corev1.ConfigMap) (*cluster, error) {
	if r.options.Cloud == nil {
		return nil, fieldError(configMapField, "ConfigMap %s needs a cloud's identity, which only serve has", settings.Name)
	}
	tokens := cloudTokens{logIn: r.options.Cloud, settings: settings}
	login, err := tokens.login(ctx)
	if err != nil {
		return nil, fieldError(configMapField, "ConfigMap %s: %v", settings.Name, err)
	}
	address := login.Address
	if !strings.Contains(address, "://") { // GKE gives only a host
		address = "https://" + address
	}
	if !strings.HasPrefix(address, "https://") {
		return nil, fieldError(configMapField, "ConfigMap %s needs an address that starts with https://", settings.Name)
	}
	definition, err := json.Marshal(settings.Data)
	if err != nil {
		return nil, err
	}
	remote, err := r.cluster(settings.Namespace, slices.Concat(definition, []byte(address), login.CA), func() (*rest.Config, error) {
		return &rest.Config{
			Host:            address,
			TLSClientConfig: rest.TLSClientConfig{CAData: login.CA},
			WrapTransport:   transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(tokens)),
		}, nil
	})
	if err != nil {
		return nil, fieldError(configMapField, "ConfigMap %s: %v", settings.Name, err)
	}
	return remote, nil
}

// cloudTokens renews a cluster's token.
type cloudTokens struct {
	logIn    CloudLogin
	settings *corev1.ConfigMap
}

func (c cloudTokens) login(ctx context.Context) (Login, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	return c.logIn(ctx, c.settings.Namespace, c.settings.Data)
}

func (c cloudTokens) Token() (*oauth2.Token, error) {
	login, err := c.login(context.Background())
	return &oauth2.Token{AccessToken: login.Token, Expiry: login.Expiry.Add(-time.Minute)}, err
}
