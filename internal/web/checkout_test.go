package web_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

func TestACheckoutFreesThePayloadsOfForgottenRenders(t *testing.T) {
	const saves, fileSize = 80, 64 << 10
	root := t.TempDir()
	previewer := rendertest.Start(t)
	records := web.NewCheckout(previewer, web.CheckoutCluster{Options: preview.Options{Root: root, Path: "."}})
	for i := range saves {
		noise := make([]byte, fileSize)
		rand.Read(noise)
		manifest := fmt.Appendf(nil, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a%d}\n", i/2)
		require.NoError(t, os.WriteFile(filepath.Join(root, "noise.bin"), noise, 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(root, "a.yaml"), manifest, 0o600))
		require.NoError(t, records.Render(t.Context()))
	}
	require.Less(t, previewer.Size(), int64(saves/2*fileSize))

	runs, err := records.Runs(t.Context(), history.Query{Limit: saves})
	require.NoError(t, err)
	require.Len(t, runs, 20)
	changes, err := records.Changes(t.Context(), history.Query{Limit: saves})
	require.NoError(t, err)
	require.NotEmpty(t, changes)
	for _, run := range runs {
		report, err := records.Report(t.Context(), run.First().Run, false, nil)
		require.NoError(t, err)
		record := report.Runs[0].Run
		_, err = record.Rendered()[0].Blame()
		require.NoError(t, err)
		require.NoError(t, record.Err(), "the files of a kept render can still be read")
	}
}

func TestACheckoutKeepsItsClustersApart(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, treegen.Tree{"a/app.yaml": rendertest.App(), "b/app.yaml": rendertest.App(), "app/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}.Write(root))
	var clusters []web.CheckoutCluster
	for _, name := range []string{"a", "b"} {
		clusters = append(clusters, web.CheckoutCluster{Options: preview.Options{Name: name, Root: root, Path: name}})
	}
	records := web.NewCheckout(rendertest.Start(t), clusters...)
	require.NoError(t, records.Render(t.Context()))

	overview, err := records.Overview(t.Context())
	require.NoError(t, err)
	var owners []string
	for _, owner := range overview.Owners {
		owners = append(owners, owner.Cluster+" "+owner.Name+" "+owner.Parent.Cluster)
		run, err := records.Run(t.Context(), owner.Run)
		require.NoError(t, err)
		require.Equal(t, owner.Key, run.First().Object)
	}
	require.Equal(t, []string{"a . ", "a app a", "b . ", "b app b"}, owners)
	branch, err := records.Report(t.Context(), overview.Owners[2].Run, true, nil)
	require.NoError(t, err)
	require.Len(t, branch.Runs, 2)
	require.Equal(t, "b", branch.Runs[0].Run.Spec.Kustomization.Path)
}
