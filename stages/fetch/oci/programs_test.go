package oci_test

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestWhatFluxPushes(t *testing.T) {
	suite.NeedsPrograms(t)
	server := fetchtest.StartRegistry(t, registry.Options{})
	digest, err := server.Push(t.Context(), "team/app:latest", fetchtest.WriteFolder(t, map[string]string{"apps/a.yaml": "a", "README.md": "read"}))
	require.NoError(t, err)
	f, source := fetchtest.New(), fetchtest.OCISource(server, fetchtest.OCIRef{})

	got := f.Fetch(t, source)
	require.Equal(t, "latest@"+digest, got.Revision)
	require.Equal(t, map[string]string{"apps/a.yaml": "a", "README.md": "read"}, got.Files)
	require.Equal(t, registry.Revision, got.Details.Metadata["org.opencontainers.image.revision"])
	require.Equal(t, registry.Source, got.Details.Metadata["org.opencontainers.image.source"])

	require.Equal(t, got.Details, f.Fetch(t, source).Details)
	require.Equal(t, 1, server.Downloads(), "an unchanged artifact is not downloaded")

	source.OCI.Spec.Ignore = new("*.md")
	require.Equal(t, map[string]string{"apps/a.yaml": "a"}, f.Fetch(t, source).Files)
}

func TestCosign(t *testing.T) {
	suite.NeedsPrograms(t)
	trusted, err := registry.NewKey(t.Context(), t.TempDir())
	require.NoError(t, err)
	stranger, err := registry.NewKey(t.Context(), t.TempDir())
	require.NoError(t, err)
	for name, test := range map[string]struct {
		format    registry.Format
		referrers bool
		// tag is the suffix of the tag that holds the signature, if one does.
		tag *string
	}{
		"a .sig tag":                    {registry.SignatureTag, false, new(".sig")},
		"a bundle as a referrer":        {registry.Bundle, true, nil},
		"a bundle with no referrer API": {registry.Bundle, false, new("")},
	} {
		t.Run(name, func(t *testing.T) {
			server, f := fetchtest.StartRegistry(t, registry.Options{Referrers: test.referrers}), fetchtest.New()
			signed, unsigned := pushVersion(t, server, "signed"), pushVersion(t, server, "unsigned")
			require.NoError(t, server.Sign(t.Context(), "team/app@"+signed, trusted, test.format))
			verified := func(tag string, keys map[string]string) sourcespec.Source {
				source := fetchtest.OCISource(server, fetchtest.OCIRef{Tag: tag})
				f.Fetch(t, source) // the cache must not vouch for it
				source.OCI.Spec.Verify = &sourcev1.OCIRepositoryVerification{Provider: "cosign", SecretRef: f.AddSecret("keys", keys)}
				return source
			}
			both := map[string]string{"a.pub": stranger.Public, "b.pub": trusted.Public}
			want := sourcespec.Verification{Verified: true, Message: "verified signature of revision signed@" + signed, Signer: "the key b.pub"}
			require.Equal(t, want, f.Fetch(t, verified("signed", both)).Details.Verification)

			f.Refused(t, verified("signed", map[string]string{"a.pub": stranger.Public, "b.txt": trusted.Public}), "VerificationError", "no trusted key")
			f.Refused(t, verified("signed", map[string]string{"b.txt": trusted.Public}), "VerificationError", "ends in .pub")
			f.Refused(t, verified("unsigned", both), "VerificationError", "no trusted key")
			if test.tag != nil {
				signature, err := remote.Get(adminReference(t, server, ":sha256-"+signed[7:]+*test.tag))
				require.NoError(t, err)
				require.NoError(t, remote.Put(adminReference(t, server, ":sha256-"+unsigned[7:]+*test.tag), signature))
				f.Refused(t, verified("unsigned", both), "VerificationError", "no trusted key")
			}
		})
	}
}
