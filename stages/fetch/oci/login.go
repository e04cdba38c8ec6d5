package oci

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/registry"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// findLogin returns the login of the pull secrets' most specific entry for repository. With no pull secret,
// it returns that of spec.provider.
func findLogin(ctx context.Context, s *session.Session, repository name.Repository, spec sourcev1.OCIRepositorySpec, route session.Route) (authn.Authenticator, error) {
	secrets, err := pullSecrets(ctx, s, spec)
	if err != nil {
		return nil, err
	}
	if len(secrets) > 0 || registry.IsGeneric(spec.Provider) {
		return registry.BestLogin(ctx, s, repository, registry.ByPath, secrets...)
	}
	identity, err := s.CloudIdentity(spec.Provider, spec.ServiceAccountName, route)
	if err != nil {
		return nil, err
	}
	return registry.CloudLogin(s.WithSpecTimeout(ctx, spec.Timeout), s, spec.Provider, identity, repository)
}

// pullSecrets returns spec.secretRef, then the imagePullSecrets of spec.serviceAccountName.
func pullSecrets(ctx context.Context, s *session.Session, spec sourcev1.OCIRepositorySpec) ([]session.Secret, error) {
	var secrets []session.Secret
	if spec.SecretRef != nil {
		named, err := s.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, named)
	}
	if spec.ServiceAccountName == "" || !registry.IsGeneric(spec.Provider) { // with a provider, the account is an identity
		return secrets, nil
	}
	names, err := s.PullSecretNames(ctx, spec.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		attached, err := s.Secret(ctx, "the pull secret", name, sourcev1.AuthenticationFailedReason)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, attached)
	}
	return secrets, nil
}
