package server

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func TestWhichRunsARollbackOrARolloutNeeds(t *testing.T) {
	ctx := t.Context()
	events, err := bus.InMemory(ctx)
	require.NoError(t, err)
	t.Cleanup(events.Close)
	key, err := store.RandomKey()
	require.NoError(t, err)
	runs, err := engine.New(ctx, events, key, zap.NewNop())
	require.NoError(t, err)

	shop := &fleetv1.Fleet{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "shop"}}
	member, err := rollout.Member(shop, rollout.Cluster{Name: "paris"}, fleetv1.Rollout{})
	require.NoError(t, err)
	record := func(object bus.Key, rolloutID, reason string) store.Entry {
		inputs := runs.NewPayloads()
		spec := stages.Spec{Kustomization: api.KustomizationSpec{Member: &api.Membership{Rollout: rolloutID}}}
		require.NoError(t, stages.SpecSlot.Put(ctx, inputs, spec))
		require.NoError(t, rollout.SnapshotSlot.Put(ctx, inputs, rollout.Snapshot{Remotes: rolloutID}))
		first, err := runs.Start(ctx, engine.Plan{Object: object, Route: []stages.Name{stages.Apply}, Inputs: inputs, Reason: reason})
		require.NoError(t, err)
		_, err = runs.Conclude(ctx, first, "", nil)
		require.NoError(t, err)
		return first
	}
	good := record(controller.RunKey(member), "good", "")
	record(controller.RunKey(member), "good", store.IntervalReason)
	record(controller.RunKey(member), "replaced", "")
	trial := record(fleet.TrialKey(member), "current", "")
	record(fleet.TrialKey(member), "offered", "")
	shop.Status.LastGood = &fleetv1.Rollout{ID: "good"}
	shop.Status.Rollout = fleetv1.Rollout{ID: "current", Inputs: fleetv1.Inputs{Snapshot: trial.Payloads[string(stages.SnapshotSlot)]}}

	app := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app"}}
	app.Annotations = map[string]string{api.RollbackAnnotation: api.Rollback{Run: "asked"}.String()}
	app.Status.HealthyRenders = api.HealthyRenders{{Run: "newer"}, {Run: "older"}}
	release := &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "chart"}}
	release.Status.HealthyRenders = api.HealthyRenders{{Run: "healthy"}}
	release.Status.Rollback = &api.Rollback{Run: "active"}
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(api.AddToScheme(scheme), fleetv1.AddToScheme(scheme)))
	cluster := fake.NewClientBuilder().WithScheme(scheme).WithObjects(shop, member, app, release).Build()
	needed := neededRuns{cluster: cluster, env: &controller.Env{Engine: runs}}

	for object, want := range map[bus.Key][]string{
		controller.RunKey(app):            {"newer", "older", "asked"},
		controller.ApplierOf(release).Key: {"healthy", "active"},
		controller.RunKey(member):         {good.Run},
		fleet.TrialKey(member):            {trial.Run},
		controller.KeyOf(controller.NewRef("Kustomization", "team", "deleted")): nil,
	} {
		ids, err := needed.of(ctx, object)
		require.NoError(t, err)
		require.Equal(t, want, ids, object)
	}
}
