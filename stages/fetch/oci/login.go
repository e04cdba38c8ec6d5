package oci

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/registry"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// findLogin returns the login of the pull secrets' most specific entry for repository.
func findLogin(ctx context.Context, s *session.Session, repository name.Repository, spec sourcev1.OCIRepositorySpec) (authn.Authenticator, error) {
	secrets, err := pullSecrets(ctx, s, spec)
	if err != nil {
		return nil, err
	}
	return registry.BestLogin(ctx, s, repository, registry.ByPath, secrets...)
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
	if spec.ServiceAccountName == "" {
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
