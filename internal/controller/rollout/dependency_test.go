package rollout

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestWhenAClusterWaitsForAnotherFleet(t *testing.T) {
	held := &api.PendingChange{Digest: "new", Holds: []api.ChangeHold{{}}}
	for want, edit := range map[string]func(*fleet.Status){
		"":                                   func(*fleet.Status) {},
		"where this cluster is Soaking":      func(s *fleet.Status) { s.Clusters[0].State = fleet.Soaking },
		"which does not select this cluster": func(s *fleet.Status) { s.Clusters = s.Clusters[1:] },
		"which has yet to reach b":           func(s *fleet.Status) { s.Rollout.Revision = "a" },
		"which has yet to act on its spec":   func(s *fleet.Status) { s.ObservedGeneration = -1 },
		"which is rolled back":               func(s *fleet.Status) { s.Phase = fleet.RolledBack },
		"which has a change that is held":    func(s *fleet.Status) { s.Change = held },
		"which fails with InvalidFleet": func(s *fleet.Status) {
			s.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: metav1.ConditionFalse, Reason: "InvalidFleet"}}
		},
	} {
		other := &fleet.Fleet{Status: fleet.Status{
			Rollout: fleet.Rollout{Revision: "b"}, Clusters: []fleet.ClusterStatus{{Name: "paris", State: fleet.Healthy}, {Name: "oslo", State: fleet.Failed}},
		}}
		edit(&other.Status)
		holds := Dependency{Name: "base", Fleet: other, Revision: "b"}.Holds([]Cluster{{Name: "paris"}})
		require.Equal(t, want, strings.TrimPrefix(holds["paris"], "it waits for the Fleet base, "))
	}
}
