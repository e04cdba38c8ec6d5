package cli

import (
	"runtime"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/namespace"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
)

// fetchConcurrency is above the core count, since fetches mostly wait.
const fetchConcurrency = 8

// renderWorkers returns the workers that render and serve share.
func renderWorkers(fetcher stages.Stage) []engine.Worker {
	return append([]engine.Worker{{Name: stages.Fetch, Stage: fetcher, Concurrency: fetchConcurrency}}, workersSharing(&build.Bases{})...)
}

// pureWorkers returns the stages that read nothing but their run's payloads, in their order. Replay runs only these.
func pureWorkers() []engine.Worker { return workersSharing(nil) }

func workersSharing(bases *build.Bases) []engine.Worker {
	cores := runtime.GOMAXPROCS(0)
	return []engine.Worker{
		{Name: stages.Build, Stage: stages.ByKind{Kustomization: build.Stage{Decrypt: keys.Decrypt, Bases: bases}, HelmRelease: build.Chart{}}, Concurrency: cores},
		{Name: stages.Patch, Stage: stages.ByKind{Kustomization: patch.Stage{Decrypt: keys.Decrypt}, HelmRelease: patch.PostRenderers{}}, Concurrency: cores},
		{Name: stages.Namespace, Stage: namespace.Stage{}, Concurrency: cores},
		{Name: stages.PostBuild, Stage: stages.ByKind{Kustomization: postbuild.Stage{Decrypt: keys.Decrypt}, HelmRelease: postbuild.Release{}}, Concurrency: cores},
	}
}
