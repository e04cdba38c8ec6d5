package chartrepo_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestHelmReadsWhatIsPublished(t *testing.T) {
	suite.NeedsPrograms(t)
	repository, server := chartrepo.Start(chartrepo.Options{Username: "reader", Password: "sesame"}), registry.Start(registry.Options{})
	t.Cleanup(repository.Close)
	t.Cleanup(server.Close)
	chart := chartrepo.New("shop", "1.2.0+build", chartrepo.Files{"values.yaml": "size: large\n"})
	require.NoError(t, repository.Add(chart))
	_, err := chartrepo.Push(t.Context(), server, "charts", chart)
	require.NoError(t, err)

	for _, from := range [][]string{
		{"shop", "--repo", repository.URL, "--username", "reader", "--password", "sesame"},
		{server.Repository("charts/shop"), "--plain-http"},
	} {
		helm, err := loopback.Command(t.Context(), t.TempDir(), "helm", append([]string{"show", "values", "--version", "1.x"}, from...)...)
		require.NoError(t, err)
		output, err := helm.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "size: large")
	}
	require.Equal(t, 1, repository.Requests(".tgz"))
}
