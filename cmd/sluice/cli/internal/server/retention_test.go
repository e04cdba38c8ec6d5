package server

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

func TestWhichRunsOfAFleetHaveLostTheirObject(t *testing.T) {
	newFleet := func(name string, phase fleetv1.Phase) *fleetv1.Fleet {
		return &fleetv1.Fleet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "fleets", Name: name},
			Spec:       fleetv1.Spec{Overrides: []fleetv1.Override{{Clusters: []string{"tokyo"}, Variables: map[string]string{"size": "9"}}}},
			Status:     fleetv1.Status{Phase: phase},
		}
	}
	member := func(f *fleetv1.Fleet, cluster string) *api.Kustomization {
		k, err := rollout.Member(f, rollout.Cluster{Name: cluster}, fleetv1.Rollout{})
		require.NoError(t, err)
		return k
	}
	fetches := func(f *fleetv1.Fleet) bus.Key {
		return controller.KeyOf(controller.NewRef(fleetv1.Kind, f.Namespace, f.Name))
	}
	shop := newFleet("shop", fleetv1.Complete)
	waiting := newFleet("waiting", fleetv1.AwaitingApproval)
	deleted := newFleet("deleted", fleetv1.Complete)
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(api.AddToScheme(scheme), fleetv1.AddToScheme(scheme)))
	isGone := goneFrom(fake.NewClientBuilder().WithScheme(scheme).WithObjects(shop, waiting, member(shop, "paris")).Build())

	for name, test := range map[string]struct {
		key  bus.Key
		gone bool
	}{
		"a member":                             {controller.RunKey(member(shop, "paris")), false},
		"a deleted member":                     {controller.RunKey(member(shop, "tokyo")), true},
		"the fetches of a Fleet":               {fetches(shop), false},
		"the fetches of a deleted Fleet":       {fetches(deleted), true},
		"trials with the overrides of another": {fleet.TrialKey(member(shop, "oslo")), false},
		"trials with the overrides of none":    {fleet.TrialKey(member(shop, "tokyo")), true},
		"trials for a wave that waits":         {fleet.TrialKey(member(waiting, "tokyo")), false},
		"trials of a deleted Fleet":            {fleet.TrialKey(member(deleted, "paris")), true},
	} {
		t.Run(name, func(t *testing.T) {
			gone, err := isGone(t.Context(), test.key)
			require.NoError(t, err)
			require.Equal(t, test.gone, gone)
		})
	}
}
