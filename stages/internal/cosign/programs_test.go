package cosign_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestWhatCosignSigns(t *testing.T) {
	suite.NeedsPrograms(t)
	server := startRegistry(t, registry.Options{Referrers: true})
	pair, err := registry.NewKey(t.Context(), t.TempDir())
	require.NoError(t, err)
	key, err := cosign.ParseKey("cosign.pub", []byte(pair.Public))
	require.NoError(t, err)
	for _, format := range []registry.Format{registry.Bundle, registry.SignatureTag} {
		artifact := push(t, server)
		require.NoError(t, server.Sign(t.Context(), "app@"+artifact.DigestStr(), pair, format))
		signer, err := cosign.Verify(artifact, cosign.Keys{key})
		require.NoError(t, err, format)
		require.Equal(t, "the key cosign.pub", signer)
	}
}
