package cloud

import (
	"context"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/auth"
	authutils "github.com/fluxcd/pkg/auth/utils"

	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Clusters returns the value of [target.Options.Cloud]: logins to EKS, AKS and GKE, under a rule.
func (l *Logins) Clusters(rule Rule) target.CloudLogin {
	return func(ctx context.Context, namespace string, settings map[string]string) (target.Login, error) {
		provider, err := authutils.ProviderByName[auth.RESTConfigProvider](settings[meta.KubeConfigKeyProvider])
		if err != nil {
			return target.Login{}, err
		}
		identity, err := l.As(rule, namespace, settings[meta.KubeConfigKeyServiceAccountName])
		if err != nil {
			return target.Login{}, err
		}
		config, err := auth.GetRESTConfig(ctx, provider, identity.with(
			auth.WithClusterResource(settings[meta.KubeConfigKeyCluster]),
			auth.WithClusterAddress(settings[meta.KubeConfigKeyAddress]),
			auth.WithCAData(settings[meta.KubeConfigKeyCACert]),
			auth.WithAudiences(strings.Fields(settings[meta.KubeConfigKeyAudiences])...),
		)...)
		if err != nil {
			return target.Login{}, err
		}
		return target.Login{Address: config.Host, CA: config.CAData, Token: config.BearerToken, Expiry: config.ExpiresAt}, nil
	}
}
