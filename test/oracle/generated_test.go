package oracle

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

var (
	seeds     = flag.Uint64("seeds", 150, "how many trees to generate")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first tree")
	keep      = flag.String("keep", "", "write the trees below this folder, and leave them there")
)

// shortSeeds is for the race detector, under which Flux takes seconds for each build.
const shortSeeds = 10

func TestGeneratedTrees(t *testing.T) {
	trees := *seeds
	if suite.FewerSeeds() {
		trees = min(trees, shortSeeds)
	}
	dir := *keep
	if dir == "" {
		dir = t.TempDir()
	}
	// Sluice renders them all first, so that it loads the schema once.
	sluice := rendertest.Start(t)
	renderings := make([]rendering, trees)
	for i := range trees {
		root := filepath.Join(dir, fmt.Sprint(*firstSeed+i))
		require.NoError(t, treegen.Generate(*firstSeed+i).Write(root))
		renderings[i] = render(t, sluice, preview.Options{Root: root, Path: treegen.Entry})
	}

	var equal, refused, objects int
	for _, r := range renderings {
		t.Run("seed "+filepath.Base(r.Root), func(t *testing.T) {
			require.Len(t, r.runs, 2)
			require.Equal(t, treegen.Run, r.runs[1].Name)
			count := r.compare(t, r.runs[1:]) // the entry folder is alike in every tree
			require.Zero(t, count.beyond)
			equal, refused, objects = equal+count.equal, refused+count.refused, objects+count.objects
		})
	}
	t.Logf("%d trees equal, with %d objects; %d refused by both", equal, objects, refused)
	if equal+refused >= 50 {
		require.Greater(t, equal, 2*refused, "a tree that fails compares no objects, so most must render")
	}
}
