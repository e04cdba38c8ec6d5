package target

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/oauth2"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	configMapField = "spec.kubeConfig.configMapRef"
	tokenTimeout   = 30 * time.Second
)

// fromConfigMap reaches a cloud's cluster or, with Flux's provider generic, one that trusts the tokens of this
// cluster's ServiceAccounts.
func (r *Resolver) fromConfigMap(ctx context.Context, namespace, name string) (*cluster, error) {
	var settings corev1.ConfigMap
	if err := r.read(ctx, configMapField, client.ObjectKey{Namespace: namespace, Name: name}, &settings); err != nil {
		return nil, err
	}
	address := settings.Data[meta.KubeConfigKeyAddress]
	accountName := cmp.Or(settings.Data[meta.KubeConfigKeyServiceAccountName], r.options.DefaultKubeConfigAccount)
	switch provider := settings.Data[meta.KubeConfigKeyProvider]; {
	case provider == "aws", provider == "azure", provider == "gcp":
		return r.fromCloud(ctx, &settings)
	case provider != "generic":
		return nil, fieldError(configMapField, "the provider %q is none of aws, azure, gcp and generic", provider)
	case !r.options.WorkloadIdentity:
		return nil, fieldError(configMapField, "it needs --feature-gates=ObjectLevelWorkloadIdentity=true")
	case !strings.HasPrefix(address, "https://"):
		return nil, fieldError(configMapField, "ConfigMap %s needs an address that starts with https://", name)
	case accountName == "":
		return nil, fieldError(configMapField, "ConfigMap %s needs a serviceAccountName: Sluice sends its own token nowhere", name)
	}
	tokens := &accountTokens{issuer: r.own.Client, audiences: strings.Fields(cmp.Or(settings.Data[meta.KubeConfigKeyAudiences], address))}
	if err := r.read(ctx, configMapField, client.ObjectKey{Namespace: namespace, Name: accountName}, &tokens.account); err != nil {
		return nil, err
	}
	definition, err := json.Marshal(settings.Data)
	if err != nil {
		return nil, err
	}
	remote, err := r.cluster(namespace, append(definition, tokens.account.UID...), func() (*rest.Config, error) {
		return &rest.Config{
			Host:            address,
			TLSClientConfig: rest.TLSClientConfig{CAData: []byte(settings.Data[meta.KubeConfigKeyCACert])},
			WrapTransport:   transport.ResettableTokenSourceWrapTransport(transport.NewCachedTokenSource(tokens)),
		}, nil
	})
	if err != nil {
		return nil, fieldError(configMapField, "ConfigMap %s: %v", name, err)
	}
	return remote, nil
}

// accountTokens has the local cluster issue tokens for a ServiceAccount.
type accountTokens struct {
	issuer    client.Client
	account   corev1.ServiceAccount
	audiences []string
}

func (a *accountTokens) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), tokenTimeout)
	defer cancel()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: a.audiences}}
	if err := a.issuer.SubResource("token").Create(ctx, a.account.DeepCopy(), request); err != nil {
		return nil, fmt.Errorf("requesting a token for ServiceAccount %s: %w", a.account.Name, err)
	}
	return &oauth2.Token{AccessToken: request.Status.Token, Expiry: request.Status.ExpirationTimestamp.Add(-time.Minute)}, nil
}
