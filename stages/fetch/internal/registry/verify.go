package registry

import (
	"context"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
)

// VerifySettings returns the unsupported settings of spec.verify: everything but cosign with keys.
func VerifySettings(provider string, keys *meta.LocalObjectReference, identities []sourcev1.OIDCIdentityMatch) []failure.Setting {
	return []failure.Setting{
		{Name: "spec.verify.provider " + provider, IsSet: provider != "" && provider != "cosign"},
		{Name: "keyless verification (spec.verify with no secretRef)", IsSet: keys == nil},
		{Name: "spec.verify.matchOIDCIdentity", IsSet: len(identities) > 0},
	}
}

// CosignKeys returns the public keys in the Secret of spec.verify.
func CosignKeys(ctx context.Context, s *session.Session, name string) ([]cosign.Key, error) {
	trusted, err := s.TrustedKeys(ctx, name)
	if err != nil {
		return nil, err
	}
	var keys []cosign.Key
	for _, file := range trusted.Keys() {
		if strings.HasSuffix(file, ".pub") {
			key, err := cosign.ParseKey(trusted.Data[file])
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
