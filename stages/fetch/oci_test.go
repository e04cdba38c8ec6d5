package fetch_test

import (
	"context"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

type ociRef = sourcev1.OCIRepositoryRef

const chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

func startRegistry(t *testing.T, options registry.Options) *registry.Registry {
	server := registry.Start(options)
	t.Cleanup(server.Close)
	return server
}

func ociSource(server *registry.Registry, reference ociRef) sourcespec.Source {
	spec := sourcev1.OCIRepositorySpec{URL: server.Repository("team/app"), Reference: &reference, Insecure: server.CA() == nil}
	return sourcespec.Source{OCI: &sourcespec.OCI{Namespace: "team", Spec: spec}}
}

func adminReference(t *testing.T, server *registry.Registry, suffix string) name.Reference {
	reference, err := name.ParseReference(server.Admin + "/team/app" + suffix)
	require.NoError(t, err)
	return reference
}

// pushLayers pushes an artifact of the given layers, each a media type and its content.
func pushLayers(t *testing.T, server *registry.Registry, tag string, layers ...[2]string) string {
	t.Helper()
	image := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
	for _, layer := range layers {
		var err error
		image, err = mutate.AppendLayers(image, static.NewLayer([]byte(layer[1]), types.MediaType(layer[0])))
		require.NoError(t, err)
	}
	require.NoError(t, remote.Write(adminReference(t, server, ":"+tag), image))
	digest, err := image.Digest()
	require.NoError(t, err)
	return digest.String()
}

func pushVersion(t *testing.T, server *registry.Registry, tag string) string {
	return pushLayers(t, server, tag, [2]string{chartLayer, archive(t, file("version", tag))})
}

func TestWhatFluxPushes(t *testing.T) {
	server := startRegistry(t, registry.Options{})
	digest, err := server.Push(t.Context(), "team/app:latest", writeFolder(t, map[string]string{"apps/a.yaml": "a", "README.md": "read"}))
	require.NoError(t, err)
	f, source := newFetcher(), ociSource(server, ociRef{})

	got := f.fetch(t, source)
	require.Equal(t, "latest@"+digest, got.Revision)
	require.Equal(t, map[string]string{"apps/a.yaml": "a", "README.md": "read"}, got.files)
	require.Equal(t, registry.Revision, got.details.Metadata["org.opencontainers.image.revision"])
	require.Equal(t, registry.Source, got.details.Metadata["org.opencontainers.image.source"])

	require.Equal(t, got.details, f.fetch(t, source).details)
	require.Equal(t, 1, server.Downloads(), "an unchanged artifact is not downloaded")

	source.OCI.Spec.Ignore = new("*.md")
	require.Equal(t, map[string]string{"apps/a.yaml": "a"}, f.fetch(t, source).files)
}

func TestOCIReferences(t *testing.T) {
	server, digests := startRegistry(t, registry.Options{}), map[string]string{}
	for _, tag := range []string{"1.2.0", "v1.10.0", "2.0.0-rc.1", "2.0.0-test.1", "3.0.0_build", "stable"} {
		digests[tag] = pushVersion(t, server, tag)
	}
	f := newFetcher()
	for name, test := range map[string]struct {
		ref ociRef
		tag string
	}{
		"a tag":                  {ociRef{Tag: "stable"}, "stable"},
		"a range outranks a tag": {ociRef{SemVer: ">=1.0.0", Tag: "stable"}, "v1.10.0"},
		"a filter narrows it":    {ociRef{SemVer: ">=1.0.0-0", SemverFilter: "-rc"}, "2.0.0-rc.1"},
	} {
		t.Run(name, func(t *testing.T) {
			got := f.fetch(t, ociSource(server, test.ref))
			require.Equal(t, test.tag+"@"+digests[test.tag], got.Revision)
			require.Equal(t, test.tag, got.files["version"])
		})
	}
	t.Run("a digest outranks all", func(t *testing.T) {
		require.Equal(t, digests["1.2.0"], f.fetch(t, ociSource(server, ociRef{Digest: digests["1.2.0"], SemVer: "*", Tag: "stable"})).Revision)
	})
	t.Run("a chart's tag spells + as _", func(t *testing.T) {
		source := ociSource(server, ociRef{SemVer: "3.x"})
		source.OCI.Spec.LayerSelector = &sourcev1.OCILayerSelector{MediaType: chartLayer}
		require.Equal(t, "3.0.0_build", f.fetch(t, source).files["version"])
	})
	t.Run("what is not there fails", func(t *testing.T) {
		f.refused(t, ociSource(server, ociRef{Tag: "gone"}), "OCIArtifactPullFailed", "MANIFEST_UNKNOWN")
		f.refused(t, ociSource(server, ociRef{Digest: "sha256:short"}), "OCIArtifactPullFailed", "no valid tag or digest")
		f.refused(t, ociSource(server, ociRef{SemVer: "9.x"}), "ReadOperationFailed", "no tag is in the range")
		f.refused(t, ociSource(server, ociRef{SemVer: "*", SemverFilter: "("}), "ReadOperationFailed", "semverFilter")
	})
	t.Run("the URL names no tag", func(t *testing.T) {
		source := ociSource(server, ociRef{})
		source.OCI.Spec.URL += ":stable"
		f.refused(t, source, "URLInvalid", "no tag")
	})
}

func TestLayerSelector(t *testing.T) {
	server, chart := startRegistry(t, registry.Options{}), archive(t, file("Chart.yaml", "chart"), file("icon.png", "icon"))
	pushLayers(t, server, "latest", [2]string{"text/plain", "notes"}, [2]string{chartLayer, chart})
	f := newFetcher()
	selecting := func(mediaType, operation string) sourcespec.Source {
		source := ociSource(server, ociRef{})
		source.OCI.Spec.LayerSelector = &sourcev1.OCILayerSelector{MediaType: mediaType, Operation: operation}
		return source
	}
	stored := func(got fetched) string {
		content, err := f.content.Get(t.Context(), got.details.Archive)
		require.NoError(t, err)
		return string(content)
	}
	require.Equal(t, map[string]string{"Chart.yaml": "chart"}, f.fetch(t, selecting(chartLayer, "extract")).files)

	copied := f.fetch(t, selecting(chartLayer, "copy"))
	require.Equal(t, chart, stored(copied))
	require.Len(t, copied.files, 2, "a copy has no ignore rules")
	require.Equal(t, "notes", stored(f.fetch(t, selecting("", "copy"))))

	f.refused(t, selecting("", ""), "OCIArtifactLayerOperationFailed", "text/plain: it is no tar+gzip archive")
	f.refused(t, selecting("image/png", ""), "OCIArtifactLayerOperationFailed", "no layer of type image/png")
}

func TestRegistryCredentials(t *testing.T) {
	client, err := loopback.NewCertificate()
	require.NoError(t, err)
	server := startRegistry(t, registry.Options{Client: client, Username: "reader", Password: "sesame"})
	pinned := ociRef{Digest: pushVersion(t, server, "latest")}
	// One fetcher for all, so that each refusal is also of a revision in the cache.
	f := newFetcher()
	certificates := f.secret("tls", map[string]string{"ca.crt": string(server.CA()), "tls.crt": string(client.PEM), "tls.key": string(client.Key)})
	loggedIn := func(scope string) sourcespec.Source {
		source := ociSource(server, pinned)
		source.OCI.Spec.CertSecretRef = certificates
		source.OCI.Spec.SecretRef = f.secret("pull", map[string]string{".dockerconfigjson": server.DockerConfig(scope)})
		return source
	}
	for _, scope := range []string{server.Address(), "https://" + server.Address() + "/v1/", server.Address() + "/team", "*" + server.Address()[3:]} {
		require.Len(t, f.fetch(t, loggedIn(scope)).files, 1, scope)
	}
	for _, scope := range []string{server.Admin, server.Address() + "/other", "*"} {
		f.refused(t, loggedIn(scope), "AuthenticationFailed", "401")
	}
	t.Run("a ServiceAccount lends its pull secrets", func(t *testing.T) {
		source := loggedIn(server.Address())
		source.OCI.Spec.SecretRef, source.OCI.Spec.ServiceAccountName = nil, "deployer"
		f.PullSecrets = func(_ context.Context, namespace, name string) ([]string, error) {
			return map[string][]string{"team/deployer": {"tls", "pull"}}[namespace+"/"+name], nil
		}
		require.Len(t, f.fetch(t, source).files, 1)
	})
	t.Run("the worker's Docker login is only for its user", func(t *testing.T) {
		t.Setenv("DOCKER_CONFIG", writeFolder(t, map[string]string{"config.json": server.DockerConfig(server.Address())}))
		t.Setenv("HOME", t.TempDir())
		source := loggedIn("elsewhere")
		f.refused(t, source, "AuthenticationFailed", "401")
		f.UserCredentials = true
		require.Len(t, f.fetch(t, source).files, 1)
	})
	t.Run("a proxy is used", func(t *testing.T) {
		source := loggedIn(server.Address())
		proxy, secret := f.proxy(t)
		source.OCI.Spec.ProxySecretRef = secret
		f.fetch(t, source)
		require.Positive(t, proxy.Connections())
	})
}

func TestUnknownAuthorityNeedsInsecure(t *testing.T) {
	server := startRegistry(t, registry.Options{TLS: true})
	pushVersion(t, server, "latest")
	source := ociSource(server, ociRef{})
	newFetcher().refused(t, source, "OCIArtifactPullFailed", "certificate")
	source.OCI.Spec.Insecure = true
	require.Len(t, newFetcher().fetch(t, source).files, 1)
}

func TestCosign(t *testing.T) {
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
			server, f := startRegistry(t, registry.Options{Referrers: test.referrers}), newFetcher()
			signed, unsigned := pushVersion(t, server, "signed"), pushVersion(t, server, "unsigned")
			require.NoError(t, server.Sign(t.Context(), "team/app@"+signed, trusted, test.format))
			verified := func(tag string, keys map[string]string) sourcespec.Source {
				source := ociSource(server, ociRef{Tag: tag})
				f.fetch(t, source) // the cache must not vouch for it
				source.OCI.Spec.Verify = &sourcev1.OCIRepositoryVerification{Provider: "cosign", SecretRef: f.secret("keys", keys)}
				return source
			}
			both := map[string]string{"a.pub": stranger.Public, "b.pub": trusted.Public}
			want := sourcespec.Verification{Verified: true, Message: "verified signature of revision signed@" + signed}
			require.Equal(t, want, f.fetch(t, verified("signed", both)).details.Verification)

			f.refused(t, verified("signed", map[string]string{"a.pub": stranger.Public, "b.txt": trusted.Public}), "VerificationError", "no trusted key")
			f.refused(t, verified("signed", map[string]string{"b.txt": trusted.Public}), "VerificationError", "ends in .pub")
			f.refused(t, verified("unsigned", both), "VerificationError", "no trusted key")
			if test.tag != nil {
				signature, err := remote.Get(adminReference(t, server, ":sha256-"+signed[7:]+*test.tag))
				require.NoError(t, err)
				require.NoError(t, remote.Put(adminReference(t, server, ":sha256-"+unsigned[7:]+*test.tag), signature))
				f.refused(t, verified("unsigned", both), "VerificationError", "no trusted key")
			}
		})
	}
}

func TestUnsupportedOCIFieldsAreRefusedByName(t *testing.T) {
	type verify = sourcev1.OCIRepositoryVerification
	keys := &meta.LocalObjectReference{Name: "keys"}
	for field, spec := range map[string]sourcev1.OCIRepositorySpec{
		"spec.provider aws":                {Provider: "aws"},
		"keyless":                          {Verify: &verify{Provider: "cosign"}},
		"spec.verify.provider notation":    {Verify: &verify{Provider: "notation", SecretRef: keys}},
		"spec.verify.matchOIDCIdentity":    {Verify: &verify{SecretRef: keys, MatchOIDCIdentity: []sourcev1.OIDCIdentityMatch{{}}}},
		"spec.verify.trustedRootSecretRef": {Verify: &verify{SecretRef: keys, TrustedRootSecretRef: keys}},
	} {
		t.Run(field, func(t *testing.T) {
			newFetcher().refused(t, sourcespec.Source{OCI: &sourcespec.OCI{Spec: spec}}, "Unsupported", field)
		})
	}
}
