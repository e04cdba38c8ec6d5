package rollout

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestWhichMembersWait(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*fleet.Spec)
		want []bool
	}{
		"those of each wave with a selector": {func(*fleet.Spec) {}, []bool{true, true}},
		"not those of the last wave":         {func(s *fleet.Spec) { s.Waves[1].Selector = nil }, []bool{true, false}},
		"not the rest":                       {func(s *fleet.Spec) { s.Waves = s.Waves[:1] }, []bool{true, false}},
		"none without waves":                 {func(s *fleet.Spec) { s.Waves = nil }, []bool{false, false}},
		"not those of a wave that opts out":  {func(s *fleet.Spec) { s.Waves[0].DisableWait = true }, []bool{false, true}},
		"none if the template names its checks": {
			func(s *fleet.Spec) {
				s.Template.Spec.HealthChecks = []meta.NamespacedObjectKindReference{{Name: "web"}}
			}, []bool{false, false},
		},
		"all if the template waits": {func(s *fleet.Spec) {
			s.Template.Spec.Wait = true
			s.Waves[0].DisableWait = true
		}, []bool{true, true}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1)
			test.edit(&w.fleet.Spec)
			for i, cluster := range w.clusters {
				member, err := Member(w.fleet, cluster, fleet.Rollout{})
				require.NoError(t, err)
				require.Equal(t, test.want[i], member.Spec.Wait, cluster.Name)
			}
		})
	}
}

// The first release made members as a wave with disableWait does.
func TestAWaveThatStartsToWaitIsCheckedWithNoRollout(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.fleet.Spec.Waves[0].DisableWait = true
	w.fleet.Spec.Waves[0].NeedsApproval = true
	w.step("r1")
	w.fleet.Annotations = map[string]string{fleet.ApproveAnnotation: Approval(w.fleet.Status.Rollout, "0")}
	w.step("r1")
	report(w.members["0-0"], metav1.ConditionTrue, "Done")

	w.fleet.Annotations = nil
	w.fleet.Spec.Waves[0].DisableWait = false
	require.Equal(t, []string{"0-0"}, w.step("r1"))
	require.Empty(t, w.step("r1"))
	report(w.members["0-0"], metav1.ConditionFalse, meta.HealthCheckFailedReason)
	require.Empty(t, w.step("r1"))
	require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
}

func TestOnlyMoves(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*api.KustomizationSpec)
		want bool
	}{
		"to another rollout": {func(s *api.KustomizationSpec) {
			s.Member.Rollout = "second"
			s.Member.Revision = "main@sha1:2"
			s.Member.Snapshot = "other"
		}, true},
		"not with another user":  {func(s *api.KustomizationSpec) { s.ServiceAccountName = "tenant" }, false},
		"not with force":         {func(s *api.KustomizationSpec) { s.Force = true }, false},
		"not back to a rollout":  {func(s *api.KustomizationSpec) { s.Member.BackTo = "earlier" }, false},
		"not through an agent":   {func(s *api.KustomizationSpec) { s.Member.Agent = true }, false},
		"not as a former member": {func(s *api.KustomizationSpec) { s.Member = nil }, false},
	} {
		t.Run(name, func(t *testing.T) {
			before := api.KustomizationSpec{Member: &api.Membership{Fleet: "shop", Cluster: "eu", Rollout: "first", Revision: "main@sha1:1"}}
			after := before.DeepCopy()
			test.edit(after)
			require.Equal(t, test.want, OnlyMoves(before, *after))
			require.Equal(t, "first", before.Member.Rollout)
		})
	}
}
