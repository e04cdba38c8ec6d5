package rollout

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// TestNext gives each cluster of a canary wave (0-0) and a second wave (1-0, 1-1, 1-2) a state at revision r1.
func TestNext(t *testing.T) {
	const (
		untouched   = ""
		updating    = "updating"
		healthy     = "healthy"
		failed      = "failed"
		unreachable = "unreachable"
		blocked     = "waits for a dependency"
		suspended   = "suspended"
		holding     = "holds deletions"
		pruning     = "has deletions due"
	)
	needsApproval := func(f *fleet.Fleet) { f.Spec.Waves[1].NeedsApproval = true }
	approved := func(revision string) func(*fleet.Fleet) {
		return func(f *fleet.Fleet) {
			needsApproval(f)
			f.Annotations = map[string]string{fleet.ApproveAnnotation: Approval(New(f, meta.Artifact{Revision: revision}, ""), "1")}
		}
	}
	second := []string{"1-0", "1-1", "1-2"}
	for name, test := range map[string]struct {
		states  [4]string
		edit    func(*fleet.Fleet)
		phase   fleet.Phase
		written []string
	}{
		"starts with the first wave":                     {phase: fleet.Progressing, written: []string{"0-0"}},
		"waits for the wave before":                      {states: [4]string{updating}, phase: fleet.Progressing},
		"waits for a dependency, without halting":        {states: [4]string{blocked}, phase: fleet.Progressing},
		"goes on after a healthy wave":                   {states: [4]string{healthy}, phase: fleet.Progressing, written: second},
		"halts at a failure":                             {states: [4]string{failed}, phase: fleet.Halted},
		"halts within a wave":                            {states: [4]string{healthy, failed}, phase: fleet.Halted},
		"halts when an earlier wave fails later":         {states: [4]string{failed, healthy}, phase: fleet.Halted},
		"does not pass a silent canary":                  {states: [4]string{unreachable}, phase: fleet.Progressing},
		"does not pass a suspended canary":               {states: [4]string{suspended}, phase: fleet.Halted},
		"completes without a silent cluster":             {states: [4]string{healthy, healthy, unreachable, suspended}, phase: fleet.Complete},
		"waits for the approval of a canary's deletions": {states: [4]string{holding}, phase: fleet.AwaitingApproval},
		"waits until approved deletions are done":        {states: [4]string{pruning}, phase: fleet.Progressing},
		"does not complete while deletions are held":     {states: [4]string{healthy, healthy, holding, healthy}, phase: fleet.AwaitingApproval},
		"goes on within a wave that holds deletions": {
			states: [4]string{healthy, holding}, edit: func(f *fleet.Fleet) { f.Spec.MaxInFlight = 1 },
			phase: fleet.Progressing, written: []string{"1-1"},
		},
		"counts clusters in flight": {
			states: [4]string{healthy, updating}, edit: func(f *fleet.Fleet) { f.Spec.MaxInFlight = 2 },
			phase: fleet.Progressing, written: []string{"1-1"},
		},
		"prefers the wave's own bound": {
			states: [4]string{healthy}, edit: func(f *fleet.Fleet) { f.Spec.Waves[1].MaxInFlight = 1 },
			phase: fleet.Progressing, written: []string{"1-0"},
		},
		"pauses":                           {states: [4]string{healthy}, edit: func(f *fleet.Fleet) { f.Spec.Paused = true }, phase: fleet.Paused},
		"shows a failure though paused":    {states: [4]string{failed}, edit: func(f *fleet.Fleet) { f.Spec.Paused = true }, phase: fleet.Halted},
		"waits for approval":               {states: [4]string{healthy}, edit: needsApproval, phase: fleet.AwaitingApproval},
		"takes its own approval":           {states: [4]string{healthy}, edit: approved("r1"), phase: fleet.Progressing, written: second},
		"takes no other rollout's":         {states: [4]string{healthy}, edit: approved("r0"), phase: fleet.AwaitingApproval},
		"halts with nothing to go back to": {states: [4]string{failed}, edit: func(f *fleet.Fleet) { f.Spec.RollbackOnFailure = true }, phase: fleet.Halted},
		"takes back the clusters that moved, and brings new ones to the same": {
			states: [4]string{healthy, failed},
			edit: func(f *fleet.Fleet) {
				f.Spec.RollbackOnFailure = true
				f.Status.LastGood = &fleet.Rollout{ID: "good"}
			},
			phase: fleet.RollingBack, written: []string{"0-0", "1-0", "1-1", "1-2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 3)
			if test.edit != nil {
				test.edit(w.fleet)
			}
			for i, state := range test.states {
				if state == untouched {
					continue
				}
				member, err := Member(w.fleet, w.clusters[i], w.offer("r1"))
				require.NoError(t, err)
				w.members[w.clusters[i].Name] = member
				switch state {
				case healthy:
					report(member, metav1.ConditionTrue, meta.ReconciliationSucceededReason)
				case failed:
					report(member, metav1.ConditionFalse, meta.HealthCheckFailedReason)
				case unreachable:
					report(member, metav1.ConditionFalse, UnreachableReason)
				case blocked:
					report(member, metav1.ConditionFalse, meta.DependencyNotReadyReason)
				case holding:
					report(member, metav1.ConditionTrue, meta.ReconciliationSucceededReason)
					member.Status.Conditions = append(member.Status.Conditions, metav1.Condition{Type: api.DeletionsHeldCondition, Status: metav1.ConditionTrue})
				case pruning:
					report(member, metav1.ConditionTrue, meta.ReconciliationSucceededReason)
					member.Status.Deletions = &api.Deletions{Groups: []api.DeletionGroup{{DeletionFate: api.DeletionFate{State: api.DeletionDue}}}}
				case suspended:
					member.Spec.Suspend = true
				}
			}
			require.Equal(t, test.written, w.step("r1"))
			require.Equal(t, test.phase, w.fleet.Status.Phase)
		})
	}
}
