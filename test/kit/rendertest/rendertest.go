// Package rendertest renders checkouts in a test's own process.
package rendertest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/fetch"
	"github.com/sluice-gitops/sluice/stages/lookup"
	"github.com/sluice-gitops/sluice/stages/namespace"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
)

// concurrency is above the core count, so that the race detector sees renders overlap.
const concurrency = 4

// Start returns a previewer with the real stages, which ends with the test.
func Start(t testing.TB) *preview.Previewer {
	t.Helper()
	previewer, err := preview.Start(t.Context(), Workers())
	require.NoError(t, err)
	t.Cleanup(previewer.Close)
	return previewer
}

// Workers returns the stages that render a checkout.
func Workers() []engine.Worker {
	charts := &build.Charts{}
	return append(sharing(&build.Bases{}, charts),
		engine.Worker{Name: stages.Fetch, Stage: &fetch.Stage{Folders: true}},
		engine.Worker{Name: stages.Lookup, Stage: lookup.Stage{Charts: charts}},
	)
}

// Pure returns the render stages that a replay runs, in their order.
func Pure() []engine.Worker { return sharing(nil, nil) }

func sharing(bases *build.Bases, charts *build.Charts) []engine.Worker {
	return []engine.Worker{
		{Name: stages.Build, Stage: stages.ByKind{Kustomization: build.Stage{Bases: bases}, HelmRelease: build.Chart{Charts: charts}, ResourceSet: build.ResourceSet{}}, Concurrency: concurrency},
		{Name: stages.Patch, Stage: stages.ByKind{Kustomization: patch.Stage{}, HelmRelease: patch.PostRenderers{}}, Concurrency: concurrency},
		{Name: stages.Namespace, Stage: namespace.Stage{}, Concurrency: concurrency},
		{Name: stages.PostBuild, Stage: stages.ByKind{Kustomization: postbuild.Stage{}, HelmRelease: postbuild.Release{}}, Concurrency: concurrency},
	}
}
