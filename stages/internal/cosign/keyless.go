package cosign

import (
	"cmp"
	"errors"
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
)

// Keyless trusts the signatures that a Sigstore has certified and logged.
type Keyless struct {
	verifier   *verify.Verifier
	identities []verify.PolicyOption
}

// NewKeyless trusts the signers who match one of identities. As in Flux, no identities means any signer.
func NewKeyless(trusted root.TrustedMaterial, identities []sourcev1.OIDCIdentityMatch) (keyless Keyless, err error) {
	for i, match := range identities {
		identity, err := verify.NewShortCertificateIdentity("", cmp.Or(match.Issuer, ".*"), "", cmp.Or(match.Subject, ".*"))
		if err != nil {
			return keyless, fmt.Errorf("spec.verify.matchOIDCIdentity[%d]: %w", i, err)
		}
		keyless.identities = append(keyless.identities, verify.WithCertificateIdentity(identity))
	}
	if len(identities) == 0 {
		keyless.identities = []verify.PolicyOption{verify.WithoutIdentitiesUnsafe()}
	}
	checks := []verify.VerifierOption{verify.WithTransparencyLog(1), verify.WithObserverTimestamps(1)}
	if len(trusted.CTLogs()) > 0 { // a private Sigstore may have no log of certificates
		checks = append(checks, verify.WithSignedCertificateTimestamps(1))
	}
	keyless.verifier, err = verify.NewVerifier(trusted, checks...)
	return keyless, err
}

func (k Keyless) signerOf(signed signature) (string, error) {
	material := signed.bundle.GetVerificationMaterial()
	if material.GetCertificate() == nil && material.GetX509CertificateChain() == nil {
		return "", errors.New("it has no certificate, so it needs spec.verify.secretRef")
	}
	entity, err := bundle.NewBundle(signed.bundle)
	if err != nil {
		return "", err
	}
	result, err := k.verifier.Verify(entity, verify.NewPolicy(signed.subject(), k.identities...))
	if err != nil {
		return "", err
	}
	certificate := result.Signature.Certificate
	return fmt.Sprintf("%s (%s)", certificate.SubjectAlternativeName, certificate.Issuer), nil
}
