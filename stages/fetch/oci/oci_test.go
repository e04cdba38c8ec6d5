package oci_test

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
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

const chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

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
	return pushLayers(t, server, tag, [2]string{chartLayer, fetchtest.Archive(t, fetchtest.File("version", tag))})
}

func TestOCIReferences(t *testing.T) {
	server, digests := fetchtest.StartRegistry(t, registry.Options{}), map[string]string{}
	for _, tag := range []string{"1.2.0", "v1.10.0", "2.0.0-rc.1", "2.0.0-test.1", "3.0.0_build", "stable"} {
		digests[tag] = pushVersion(t, server, tag)
	}
	f := fetchtest.New()
	for name, test := range map[string]struct {
		ref fetchtest.OCIRef
		tag string
	}{
		"a tag":                  {fetchtest.OCIRef{Tag: "stable"}, "stable"},
		"a range outranks a tag": {fetchtest.OCIRef{SemVer: ">=1.0.0", Tag: "stable"}, "v1.10.0"},
		"a filter narrows it":    {fetchtest.OCIRef{SemVer: ">=1.0.0-0", SemverFilter: "-rc"}, "2.0.0-rc.1"},
	} {
		t.Run(name, func(t *testing.T) {
			got := f.Fetch(t, fetchtest.OCISource(server, test.ref))
			require.Equal(t, test.tag+"@"+digests[test.tag], got.Revision)
			require.Equal(t, test.tag, got.Files["version"])
		})
	}
	t.Run("a digest outranks all", func(t *testing.T) {
		require.Equal(t, digests["1.2.0"], f.Fetch(t, fetchtest.OCISource(server, fetchtest.OCIRef{Digest: digests["1.2.0"], SemVer: "*", Tag: "stable"})).Revision)
	})
	t.Run("a chart's tag spells + as _", func(t *testing.T) {
		source := fetchtest.OCISource(server, fetchtest.OCIRef{SemVer: "3.x"})
		source.OCI.Spec.LayerSelector = &sourcev1.OCILayerSelector{MediaType: chartLayer}
		require.Equal(t, "3.0.0_build", f.Fetch(t, source).Files["version"])
	})
	t.Run("what is not there fails", func(t *testing.T) {
		f.Refused(t, fetchtest.OCISource(server, fetchtest.OCIRef{Tag: "gone"}), "OCIArtifactPullFailed", "MANIFEST_UNKNOWN")
		f.Refused(t, fetchtest.OCISource(server, fetchtest.OCIRef{Digest: "sha256:short"}), "OCIArtifactPullFailed", "no valid tag or digest")
		f.Refused(t, fetchtest.OCISource(server, fetchtest.OCIRef{SemVer: "9.x"}), "ReadOperationFailed", "no tag is in the range")
		f.Refused(t, fetchtest.OCISource(server, fetchtest.OCIRef{SemVer: "*", SemverFilter: "("}), "ReadOperationFailed", "semverFilter")
	})
	t.Run("the URL names no tag", func(t *testing.T) {
		source := fetchtest.OCISource(server, fetchtest.OCIRef{})
		source.OCI.Spec.URL += ":stable"
		f.Refused(t, source, "URLInvalid", "no tag")
	})
}

func TestLayerSelector(t *testing.T) {
	server, chart := fetchtest.StartRegistry(t, registry.Options{}), fetchtest.Archive(t, fetchtest.File("Chart.yaml", "chart"), fetchtest.File("icon.png", "icon"))
	pushLayers(t, server, "latest", [2]string{"text/plain", "notes"}, [2]string{chartLayer, chart})
	f := fetchtest.New()
	selecting := func(mediaType, operation string) sourcespec.Source {
		source := fetchtest.OCISource(server, fetchtest.OCIRef{})
		source.OCI.Spec.LayerSelector = &sourcev1.OCILayerSelector{MediaType: mediaType, Operation: operation}
		return source
	}
	stored := func(got fetchtest.Fetched) string {
		content, err := f.Content.Get(t.Context(), got.Details.Archive)
		require.NoError(t, err)
		return string(content)
	}
	require.Equal(t, map[string]string{"Chart.yaml": "chart"}, f.Fetch(t, selecting(chartLayer, "extract")).Files)

	copied := f.Fetch(t, selecting(chartLayer, "copy"))
	require.Equal(t, chart, stored(copied))
	require.Len(t, copied.Files, 2, "a copy has no ignore rules")
	require.Equal(t, "notes", stored(f.Fetch(t, selecting("", "copy"))))

	f.Refused(t, selecting("", ""), "OCIArtifactLayerOperationFailed", "text/plain: it is no tar+gzip archive")
	f.Refused(t, selecting("image/png", ""), "OCIArtifactLayerOperationFailed", "no layer of type image/png")
}

func TestRegistryCredentials(t *testing.T) {
	client, err := loopback.NewCertificate()
	require.NoError(t, err)
	server := fetchtest.StartRegistry(t, registry.Options{Client: client, Username: "reader", Password: "sesame"})
	pinned := fetchtest.OCIRef{Digest: pushVersion(t, server, "latest")}
	// One fetcher for all, so that each refusal is also of a revision in the cache.
	f := fetchtest.New()
	certificates := f.AddSecret("tls", map[string]string{"ca.crt": string(server.CA()), "tls.crt": string(client.PEM), "tls.key": string(client.Key)})
	loggedIn := func(scope string) sourcespec.Source {
		source := fetchtest.OCISource(server, pinned)
		source.OCI.Spec.CertSecretRef = certificates
		source.OCI.Spec.SecretRef = f.AddSecret("pull", map[string]string{".dockerconfigjson": server.DockerConfig(scope)})
		return source
	}
	for _, scope := range []string{server.Address(), "https://" + server.Address() + "/v1/", server.Address() + "/team", "*" + server.Address()[3:]} {
		require.Len(t, f.Fetch(t, loggedIn(scope)).Files, 1, scope)
	}
	for _, scope := range []string{server.Admin, server.Address() + "/other", "*"} {
		f.Refused(t, loggedIn(scope), "AuthenticationFailed", "401")
	}
	t.Run("a ServiceAccount lends its pull secrets", func(t *testing.T) {
		source := loggedIn(server.Address())
		source.OCI.Spec.SecretRef, source.OCI.Spec.ServiceAccountName = nil, "deployer"
		f.PullSecrets = func(_ context.Context, namespace, name string) ([]string, error) {
			return map[string][]string{"team/deployer": {"tls", "pull"}}[namespace+"/"+name], nil
		}
		require.Len(t, f.Fetch(t, source).Files, 1)
	})
	t.Run("the worker's Docker login is only for its user", func(t *testing.T) {
		t.Setenv("DOCKER_CONFIG", fetchtest.WriteFolder(t, map[string]string{"config.json": server.DockerConfig(server.Address())}))
		t.Setenv("HOME", t.TempDir())
		source := loggedIn("elsewhere")
		f.Refused(t, source, "AuthenticationFailed", "401")
		f.UserCredentials = true
		require.Len(t, f.Fetch(t, source).Files, 1)
	})
	t.Run("a proxy is used", func(t *testing.T) {
		source := loggedIn(server.Address())
		proxy, secret := f.StartProxy(t)
		source.OCI.Spec.ProxySecretRef = secret
		f.Fetch(t, source)
		require.Positive(t, proxy.Connections())
	})
}

func TestUnknownAuthorityNeedsInsecure(t *testing.T) {
	server := fetchtest.StartRegistry(t, registry.Options{TLS: true})
	pushVersion(t, server, "latest")
	source := fetchtest.OCISource(server, fetchtest.OCIRef{})
	fetchtest.New().Refused(t, source, "OCIArtifactPullFailed", "certificate")
	source.OCI.Spec.Insecure = true
	require.Len(t, fetchtest.New().Fetch(t, source).Files, 1)
}

func TestUnsupportedOCIFieldsAreRefusedByName(t *testing.T) {
	type verify = sourcev1.OCIRepositoryVerification
	keys := &meta.LocalObjectReference{Name: "keys"}
	for field, spec := range map[string]sourcev1.OCIRepositorySpec{
		"spec.provider aws":             {URL: "oci://127.0.0.1:1/app", Provider: "aws"},
		"spec.verify.provider notation": {Verify: &verify{Provider: "notation", SecretRef: keys}},
	} {
		t.Run(field, func(t *testing.T) {
			fetchtest.New().Refused(t, sourcespec.Source{OCI: &sourcespec.OCI{Spec: spec}}, "Unsupported", field)
		})
	}
}
