package workers

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
)

func names(workers []engine.Worker) []stages.Name {
	var names []stages.Name
	for _, worker := range workers {
		names = append(names, worker.Name)
	}
	return names
}

func TestEveryBuiltinStageButTheGateHasAWorker(t *testing.T) {
	want := slices.DeleteFunc(stages.All(nil), func(name stages.Name) bool { return name == stages.Gate })
	require.ElementsMatch(t, want, slices.Collect(maps.Keys(constructors())), "stages.Builtins and constructors must list the same stages")

	workers := ForCluster(Cluster{}, AllRoles(nil), nil)
	require.Equal(t, want, names(workers))
	for _, worker := range workers {
		require.NotNil(t, worker.Stage, worker.Name)
	}
}

func TestARoleStartsTheWorkersOfItsStages(t *testing.T) {
	require.Equal(t, []stages.Name{stages.Build}, names(ForCluster(Cluster{}, Roles{"build"}, nil)))
	require.Equal(t, []stages.Name{stages.Apply, stages.LivePlan, stages.LiveWrite}, names(ForCluster(Cluster{}, Roles{"apply"}, nil)))
}

func TestACheckoutRunsEveryRenderStage(t *testing.T) {
	require.Equal(t, stages.Rendering(nil), names(ForCheckout(nil, "", nil)))
}

func TestReplayRunsNoStageThatReadsASourceOrACluster(t *testing.T) {
	replayed := names(ForReplay(nil))
	require.Subset(t, replayed, []stages.Name{stages.Build, stages.Patch, stages.Namespace, stages.PostBuild})
	for _, name := range []stages.Name{stages.Fetch, stages.Keys, stages.Lookup, stages.Apply} {
		require.NotContains(t, replayed, name)
	}
}
