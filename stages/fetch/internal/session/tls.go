package session

import (
	"context"
	"crypto/tls"
	"errors"

	"github.com/fluxcd/pkg/runtime/secrets"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
)

// tlsConfig reads Flux's TLS keys, under their current and their legacy names. It reads the CA
// and the client certificate apart, since the library's errors do not tell by type which is invalid.
func tlsConfig(ctx context.Context, secret Secret) (*tls.Config, error) {
	trust, err := readTLS(ctx, secret.object(secrets.KeyCACert, secrets.LegacyKeyCACert))
	if err != nil {
		return nil, secret.Invalid("ca.crt holds no PEM certificate: %w", err)
	}
	identity, err := readTLS(ctx, secret.object(secrets.KeyTLSCert, secrets.KeyTLSPrivateKey, secrets.LegacyKeyTLSCert, secrets.LegacyKeyTLSPrivateKey))
	if err != nil {
		return nil, secret.Invalid("tls.crt and tls.key are no pair: %w", err)
	}
	return &tls.Config{RootCAs: trust.RootCAs, Certificates: identity.Certificates}, nil
}

// readTLS returns an empty configuration for a Secret with no keys.
func readTLS(ctx context.Context, object *corev1.Secret) (*tls.Config, error) {
	if len(object.Data) == 0 {
		return &tls.Config{}, nil
	}
	// The library would log an error for each legacy key, such as caFile, on every fetch.
	ctx = logr.NewContext(ctx, logr.Discard())
	config, err := secrets.TLSConfigFromSecret(ctx, object, secrets.WithSystemCertPool())
	if invalid, ok := errors.AsType[*secrets.TLSValidationError](err); ok {
		return nil, invalid // without the library's wrapper, which names the Secret a second time
	}
	return config, err
}
