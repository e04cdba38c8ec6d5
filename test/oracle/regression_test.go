package oracle

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// Each archive in testdata is a tree on which Sluice once differed from Flux,
// cut down, since a seed gives another tree whenever the generator grows.
func TestKnownTraps(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	sluice := rendertest.Start(t)
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			archive, err := txtar.ParseFile(file)
			require.NoError(t, err)
			root := t.TempDir()
			require.NoError(t, txtar.Write(archive, root))
			count := render(t, sluice, preview.Options{Root: root, Path: treegen.Entry}).compareAll(t)
			require.Positive(t, count.equal)
			require.Zero(t, count.refused+count.beyond)
		})
	}
}
