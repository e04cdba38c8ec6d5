package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
)

// pauses is a queue that only notes the pause for each name.
type pauses struct {
	controller.Queue
	byName map[string]time.Duration
}

func (p pauses) AddAfter(request reconcile.Request, pause time.Duration) {
	p.byName[request.Name] = pause
}

func TestAFleetCollectsChangesForLongerTheLargerItIs(t *testing.T) {
	scheme, err := controller.NewScheme()
	require.NoError(t, err)
	for clusters, want := range map[int]time.Duration{0: 0, 10: 5 * time.Millisecond, 500: 250 * time.Millisecond, 10_000: 2 * time.Second} {
		f := &fleetv1.Fleet{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
		f.Status.Clusters = make([]fleetv1.ClusterStatus, clusters)
		before := &api.Kustomization{Spec: api.KustomizationSpec{Member: &api.Membership{Fleet: "gone"}}}
		after := &api.Kustomization{Spec: api.KustomizationSpec{Member: &api.Membership{Fleet: "shop"}}}
		queue := pauses{byName: map[string]time.Duration{}}
		cached := fake.NewClientBuilder().WithScheme(scheme).WithObjects(f).Build()
		enqueueFleet(cached).Update(t.Context(), event.UpdateEvent{ObjectOld: before, ObjectNew: after}, queue)
		require.Equal(t, map[string]time.Duration{"gone": 0, "shop": want}, queue.byName)
	}
}
