package registry

import (
	"cmp"
	"context"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/sigstore/sigstore-go/pkg/root"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

// trustedRootKey is the key, in the Secret of spec.verify.trustedRootSecretRef, of a private Sigstore's root.
const trustedRootKey = "trusted_root.json"

// ReadTrust returns whose signatures spec.verify trusts. As in Flux, keys outrank identities.
func ReadTrust(ctx context.Context, s *session.Session, spec sourcev1.OCIRepositoryVerification) (cosign.Trust, error) {
	if spec.Provider != "" && spec.Provider != "cosign" {
		return nil, failure.Unsupported(failure.Setting{Name: "spec.verify.provider " + spec.Provider, IsSet: true})
	}
	if spec.SecretRef != nil {
		return readKeys(ctx, s, spec.SecretRef.Name)
	}
	for i, match := range spec.MatchOIDCIdentity {
		if err := cmp.Or(selector.CheckPattern(match.Issuer), selector.CheckPattern(match.Subject)); err != nil {
			return nil, failure.Newf(sourcev1.VerificationError, "spec.verify.matchOIDCIdentity[%d]: %w", i, err)
		}
	}
	trusted, err := readRoot(ctx, s, spec)
	if err != nil {
		return nil, err
	}
	keyless, err := cosign.NewKeyless(trusted, spec.MatchOIDCIdentity)
	if err != nil {
		return nil, stages.Fail(sourcev1.VerificationError, err)
	}
	return keyless, nil
}

func readRoot(ctx context.Context, s *session.Session, spec sourcev1.OCIRepositoryVerification) (root.TrustedMaterial, error) {
	if spec.TrustedRootSecretRef == nil {
		trusted, err := s.Sigstore.Get(ctx)
		if err != nil {
			return nil, stages.Fail(sourcev1.VerificationError, err)
		}
		return trusted, nil
	}
	secret, err := s.Secret(ctx, "spec.verify.trustedRootSecretRef", spec.TrustedRootSecretRef.Name, sourcev1.VerificationError)
	if err != nil {
		return nil, err
	}
	if secret.Text(trustedRootKey) == "" {
		return nil, secret.Invalid("it has no %s", trustedRootKey)
	}
	trusted, err := root.NewTrustedRootFromJSON(secret.Data[trustedRootKey])
	if err != nil {
		return nil, secret.Invalid("%s: %w", trustedRootKey, err)
	}
	return trusted, nil
}

// readKeys returns the public keys in the Secret of spec.verify.
func readKeys(ctx context.Context, s *session.Session, name string) (cosign.Keys, error) {
	trusted, err := s.TrustedKeys(ctx, name)
	if err != nil {
		return nil, err
	}
	var keys cosign.Keys
	for _, file := range trusted.Keys() {
		if strings.HasSuffix(file, ".pub") {
			key, err := cosign.ParseKey(file, trusted.Data[file])
			if err != nil {
				return nil, trusted.Invalid("%s: %w", file, err)
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, trusted.Invalid("it has no key whose name ends in .pub")
	}
	return keys, nil
}
