package session

import (
	"errors"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
)

// CloudIdentity returns the identity of a source that names account, or none, and adds it to the scope.
// route is the one on which the source's server will get the token.
func (s *Session) CloudIdentity(provider, account string, route Route) (cloud.Identity, error) {
	return s.identityBy(s.Identities, provider, account, route)
}

// OwnIdentity is [Session.CloudIdentity] for a HelmRepository. That kind cannot name a ServiceAccount, and Flux gives it no default.
func (s *Session) OwnIdentity(provider string, route Route) (cloud.Identity, error) {
	rule := s.Identities
	rule.DefaultAccount = ""
	return s.identityBy(rule, provider, "", route)
}

func (s *Session) identityBy(rule cloud.Rule, provider, account string, route Route) (cloud.Identity, error) {
	if s.Cloud == nil {
		return cloud.Identity{}, failure.Newf(failure.UnsupportedReason, "spec.provider %s needs a cloud's identity, which only serve has", provider)
	}
	identity, err := s.Cloud.As(rule, s.Namespace, account)
	switch {
	case errors.Is(err, cloud.ErrGateOff):
		return identity, failure.Newf(meta.FeatureGateDisabledReason, "spec.serviceAccountName: %w", err)
	case err != nil:
		return identity, failure.Newf(failure.UnsupportedReason, "spec.provider %s: %w", provider, err)
	case identity.IsOwn() && route.proxyCanRead():
		return identity, failure.Newf(sourcev1.AuthenticationFailedReason,
			"with spec.insecure or a CA of the source's, the proxy could read the token of %s: give the source a serviceAccountName", identity)
	}
	s.AddToScope(provider + " " + identity.String())
	if identity.IsOwn() { // the pod's token service may speak plain HTTP, so no tenant's proxy carries that request
		return identity, nil
	}
	return identity.Through(route.Proxy), nil
}

// LoginFailure returns the failure for an identity that has got no token.
func LoginFailure(provider string, identity cloud.Identity, err error) error {
	return failure.Newf(sourcev1.AuthenticationFailedReason, "logging in to %s as %s: %w", provider, identity, err)
}
