package oci_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/sigstoretest"
)

const releaser = "release@example.com"

func pushDigest(t *testing.T, server *registry.Registry, tag string) name.Digest {
	artifact, err := name.NewDigest(server.Admin + "/team/app@" + pushVersion(t, server, tag))
	require.NoError(t, err)
	return artifact
}

func keyless(f *fetchtest.Fetcher, source sourcespec.Source, trustedRoot string, identities ...sourcev1.OIDCIdentityMatch) sourcespec.Source {
	source.OCI.Spec.Verify = &sourcev1.OCIRepositoryVerification{
		Provider: "cosign", MatchOIDCIdentity: identities, TrustedRootSecretRef: f.AddSecret("root", map[string]string{"trusted_root.json": trustedRoot}),
	}
	return source
}

func TestKeyless(t *testing.T) {
	sigstore := sigstoretest.New(t)
	trusted := sigstore.TrustedRoot(false)
	right := sourcev1.OIDCIdentityMatch{Issuer: "^" + sigstoretest.Issuer + "$", Subject: "^release@"}
	otherSubject := sourcev1.OIDCIdentityMatch{Issuer: right.Issuer, Subject: "^admin@"}
	otherIssuer := sourcev1.OIDCIdentityMatch{Issuer: "^https://other", Subject: right.Subject}
	for format, sign := range map[string]func(artifact, claimed name.Digest, subject string){"a tag": sigstore.SignByTag, "a bundle": sigstore.SignByBundle} {
		t.Run(format, func(t *testing.T) {
			server := fetchtest.StartRegistry(t, registry.Options{Referrers: true})
			f := fetchtest.New()
			at := func(tag string) sourcespec.Source { return fetchtest.OCISource(server, fetchtest.OCIRef{Tag: tag}) }
			signed := pushDigest(t, server, "signed")
			sign(signed, signed, releaser)
			sign(pushDigest(t, server, "copied"), signed, releaser)
			pushDigest(t, server, "unsigned")

			got := f.Fetch(t, keyless(f, at("signed"), trusted, otherSubject, right))
			require.Equal(t, releaser+" ("+sigstoretest.Issuer+")", got.Details.Verification.Signer)
			require.Contains(t, got.Summary, "signed by "+releaser)
			require.True(t, f.Fetch(t, keyless(f, at("signed"), trusted)).Details.Verification.Verified, "with no identity, any signer will do")

			f.Refused(t, keyless(f, at("signed"), trusted, otherSubject, otherIssuer), sourcev1.VerificationError, "no matching CertificateIdentity")
			f.Refused(t, keyless(f, at("signed"), sigstoretest.New(t).TrustedRoot(false), right), sourcev1.VerificationError, "log")
			f.Refused(t, keyless(f, at("signed"), sigstore.TrustedRoot(true), right), sourcev1.VerificationError, "signed certificate timestamp")
			f.Refused(t, keyless(f, at("copied"), trusted, right), sourcev1.VerificationError, "no trusted key or identity")
			f.Refused(t, keyless(f, at("unsigned"), trusted, right), sourcev1.VerificationError, "no trusted key or identity")
			f.Refused(t, keyless(f, at("signed"), "{", right), sourcev1.VerificationError, "team/root: trusted_root.json")
			f.Refused(t, keyless(f, at("signed"), trusted, sourcev1.OIDCIdentityMatch{Subject: "("}), sourcev1.VerificationError, "matchOIDCIdentity[0]")
		})
	}
}

func TestASignatureOnALaterPageOfReferrers(t *testing.T) {
	sigstore := sigstoretest.New(t)
	backend := fetchtest.StartRegistry(t, registry.Options{Referrers: true})
	artifact := pushDigest(t, backend, "1.0.0")
	sigstore.SignByBundle(artifact, artifact, releaser)
	paged := func(isLast func(page string) bool) sourcespec.Source {
		return inFrontOf(t, backend, func(w http.ResponseWriter, r *http.Request) bool {
			page := r.URL.Query().Get("page")
			if !strings.Contains(r.URL.Path, "/referrers/") || isLast(page) {
				return false
			}
			w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
			w.Header().Set("Link", "<?page="+page+`i>; rel="next"`)
			fmt.Fprint(w, `{"schemaVersion": 2, "manifests": []}`)
			return true
		})
	}
	f := fetchtest.New()
	got := f.Fetch(t, keyless(f, paged(func(page string) bool { return page == "ii" }), sigstore.TrustedRoot(false)))
	require.True(t, got.Details.Verification.Verified)
	f.Refused(t, keyless(f, paged(func(string) bool { return false }), sigstore.TrustedRoot(false)), sourcev1.ReadOperationFailedReason, "over 100 pages")
}
