package cosign

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/sigstore/sigstore-go/pkg/testing/data"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/stretchr/testify/require"
)

// The library's test data has a signature that the public Fulcio and Rekor really made, and their trusted root.
func TestASignatureOfThePublicSigstore(t *testing.T) {
	signed := signature{data.Bundle(t, "sigstore.js@2.0.0-provenance.sigstore.json").Bundle, verify.WithoutArtifactUnsafe}
	signerOf := func(subject string) (string, error) {
		trust, err := NewKeyless(data.TrustedRoot(t, "public-good.json"), []sourcev1.OIDCIdentityMatch{{Issuer: "^https://token.actions.githubusercontent.com$", Subject: subject}})
		require.NoError(t, err)
		return trust.signerOf(signed)
	}
	signer, err := signerOf("^https://github.com/sigstore/sigstore-js/")
	require.NoError(t, err)
	require.Contains(t, signer, "release.yml@refs/heads/main")
	_, err = signerOf("^https://github.com/other/")
	require.ErrorContains(t, err, "no matching CertificateIdentity")
}
