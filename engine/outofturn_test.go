package engine

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func TestTheBacklogIsSearchedOnlyOnce(t *testing.T) {
	log := bus.NewLocal()
	e := NewLocal(log, store.NewLocalPayloads(), zap.NewNop())
	start := func(tenant string, stage stages.Name) uint64 {
		object := bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: tenant, Name: "app"}
		first, err := e.Start(t.Context(), Plan{Object: object, Route: []stages.Name{stage}, Inputs: e.NewPayloads()})
		require.NoError(t, err)
		return first.Sequence
	}
	queue, err := log.Queue(t.Context(), "a", defaultLease)
	require.NoError(t, err)
	loop := &workLoop{engine: e, queue: queue, scheduler: newScheduler()}

	early := start("early", "a")
	ofOtherStage := start("other", "b")
	require.NoError(t, loop.readBacklog(t.Context()))
	require.Equal(t, ofOtherStage+1, loop.scheduler.nextUnseen())

	late := start("late", "a")
	require.NoError(t, loop.readBacklog(t.Context()))
	require.Equal(t, map[string][]uint64{"early": {early}, "late": {late}}, loop.scheduler.waiting)
}
