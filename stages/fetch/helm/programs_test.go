package helm_test

import (
	"os"
	"path"
	"path/filepath"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestPackagingAFolderAsHelmDoes(t *testing.T) {
	suite.NeedsPrograms(t)
	chart := chartrepo.New("shop", "1.0.0", chartrepo.Files{
		".helmignore": "ci/\n*.bak\n/top.txt\n", "values.yaml": "\ufeffsize: small # a comment\n", "values.schema.json": "{}",
		"templates/a.yaml": "a", "templates/a.yaml.bak": "old", "templates/.hidden": "", "ci/deep/values.yaml": "", "top.txt": "", "files/top.txt": "kept",
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 2.0.0}", "charts/web-1.0.0.tgz": packaged(t, chartrepo.New("web", "1.0.0", nil)),
	})
	dir := fetchtest.WriteFolder(t, chart)
	helm, err := loopback.Command(t.Context(), t.TempDir(), "helm", "package", dir, "--destination", dir)
	require.NoError(t, err)
	require.NoError(t, helm.Run())
	byHelm, err := os.ReadFile(filepath.Join(dir, "shop-1.0.0.tgz"))
	require.NoError(t, err)
	want := fetchtest.New().Fetch(t, fetchtest.Tarball(t, string(byHelm))).Files
	require.Len(t, want, 8)

	digests := map[string]bool{}
	for _, at := range []string{".", "./charts/store/", "charts/store", "../a", "b", "c"} {
		f := fetchtest.New()
		got := f.Fetch(t, chartIn(t, f, at, map[string]chartrepo.Files{path.Join(".", path.Clean("/"+at)): chart}))
		require.Equal(t, want, got.Files, at)
		require.Equal(t, "1.0.0", got.Revision)
		require.Equal(t, sourcespec.ChartDetails{Name: "shop", Packaged: true}, got.Details.Chart)
		digests[got.Details.Archive] = true
	}
	require.Len(t, digests, 1, "the same files pack to the same bytes")
}

func TestChartInARegistry(t *testing.T) {
	suite.NeedsPrograms(t)
	images, f := fetchtest.StartRegistry(t, registry.Options{TLS: true, Username: "reader", Password: "sesame"}), fetchtest.New()
	digest, err := chartrepo.Push(t.Context(), images, "charts", shop("1.0.0"))
	require.NoError(t, err)
	source := shopFrom(helmRepository(images.Repository("charts/")), "1.x")
	spec := &source.Chart.Repository.Spec
	spec.CertSecretRef, spec.Insecure = f.AddSecret("ca", map[string]string{"ca.crt": string(images.CA())}), false
	f.Refused(t, source, "AuthenticationFailed", "401")
	spec.Provider = "aws"
	f.Refused(t, source, "Unsupported", "spec.provider aws")
	for _, login := range []map[string]string{
		{"username": "reader", "password": "sesame"},
		{".dockerconfigjson": images.DockerConfig(images.Address())},
		{".dockerconfigjson": images.DockerConfig("oci://" + images.Address())},
		{".dockerconfigjson": images.DockerConfig(images.Address() + "/another-team")},
	} {
		spec.SecretRef = f.AddSecret("login", login)
		f.Fetch(t, source)
		f.Fetch(t, source)
	}
	require.Equal(t, 4, images.Downloads(), "one for each login")

	key, err := registry.NewKey(t.Context(), t.TempDir())
	require.NoError(t, err)
	source.Chart.Spec.Verify = &sourcev1.HelmChartVerification{Provider: "cosign", SecretRef: f.AddSecret("keys", map[string]string{"cosign.pub": key.Public})}
	f.Refused(t, source, "ChartVerificationError", "version 1.0.0")
	require.NoError(t, images.Sign(t.Context(), "charts/shop@"+digest, key, registry.Bundle))
	require.Equal(t, sourcespec.Verification{Verified: true, Message: "verified signature of version 1.0.0", Signer: "the key cosign.pub"}, f.Fetch(t, source).Details.Verification)

	_, err = chartrepo.Push(t.Context(), images, "charts", chartrepo.New("shop", "1.0.0", nil))
	require.NoError(t, err)
	f.Refused(t, source, "ChartVerificationError", "no trusted key")
}
