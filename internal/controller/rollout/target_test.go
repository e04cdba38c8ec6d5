package rollout

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestARevisionThatRendersTheSameIsNoRollout(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.settle("a", nil)
	w.settle("b", nil)
	id := w.fleet.Status.Rollout.ID
	w.fleet.Spec.Waves[1].NeedsApproval = true
	w.settle("b+readme", nil)
	require.Equal(t, fleet.Complete, w.fleet.Status.Phase)
	require.Equal(t, id, w.fleet.Status.Rollout.ID)
	require.Equal(t, "a", w.fleet.Status.LastGood.Revision)
	require.Equal(t, "b+readme", w.members["1-0"].Spec.Member.Revision)
}

func TestAFailureOutlastsItsCluster(t *testing.T) {
	for name, hide := range map[string]func(*world){
		"that leaves":           func(w *world) { w.clusters = w.clusters[1:] },
		"that is renamed":       func(w *world) { w.clusters[0].Name = "renamed" },
		"in a later wave":       func(w *world) { w.clusters[0].Labels = labels.Set{"ring": "1"} },
		"whose Secret is bad":   func(w *world) { w.clusters[0].Fault = "taken" },
		"whose wave is removed": func(w *world) { w.clusters, w.fleet.Spec.Waves = w.clusters[1:], w.fleet.Spec.Waves[1:] },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, 1)
			w.settle("bad", map[string]string{"0-0": "Broken"})
			require.Equal(t, "bad", w.fleet.Status.Clusters[0].Revision)
			hide(w)
			w.settle("bad+readme", map[string]string{"0-0": "Broken"})
			require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
			require.NotContains(t, w.members, "1-0")

			w.clusters = w.clusters[len(w.clusters)-2:]
			w.fleet.Annotations = map[string]string{fleet.SkipAnnotation: Approval(w.fleet.Status.Rollout, "0-0")}
			w.settle("bad+readme", nil)
			require.Equal(t, fleet.Complete, w.fleet.Status.Phase)
		})
	}
}

func TestAClusterThatGoesSilentAfterItsApplyHoldsTheLaterWaves(t *testing.T) {
	silence := func(member *api.Kustomization) {
		report(member, metav1.ConditionFalse, UnreachableReason)
		checking := metav1.Condition{Type: meta.HealthyCondition, Status: metav1.ConditionUnknown, ObservedGeneration: member.Generation}
		member.Status.Conditions = append(member.Status.Conditions, checking)
	}
	for name, release := range map[string]func(*world){
		"until it is healthy":   func(w *world) { report(w.members["0-0"], metav1.ConditionTrue, "Done") },
		"until it is suspended": func(w *world) { w.members["0-0"].Spec.Suspend = true },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, 1)
			w.step("r1")
			silence(w.members["0-0"])
			report(w.members["0-1"], metav1.ConditionTrue, "Done")
			require.Empty(t, w.step("r1"))

			w.step("r1+readme")
			report(w.members["0-0"], metav1.ConditionFalse, UnreachableReason)
			report(w.members["0-1"], metav1.ConditionTrue, "Done")
			require.Empty(t, w.step("r1+readme"))
			release(w)
			require.Equal(t, []string{"1-0"}, w.step("r1+readme"))
		})
	}
	t.Run("but not its own, if that is the last", func(t *testing.T) {
		w := newWorld(t, 2)
		w.fleet.Spec.MaxInFlight = 1
		w.step("r1")
		silence(w.members["0-0"])
		require.Equal(t, []string{"0-1"}, w.step("r1"))
	})
}

func TestAWaveThatIsEmptiedHasNotPassed(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.step("r1")
	w.clusters = w.clusters[1:]
	require.Empty(t, w.step("r1"))
	require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
	w.add("0-0", "0")
	report(w.members["0-0"], metav1.ConditionTrue, "Done")
	require.Equal(t, []string{"1-0"}, w.step("r1"))
}

func TestAWaveWithNoClusterToTryHaltsUntilItIsSkipped(t *testing.T) {
	for name, test := range map[string]struct {
		outcome string
		idle    func(*world)
	}{
		"suspended after it failed": {"Broken", func(w *world) { w.members["0-0"].Spec.Suspend = true }},
		"suspended while silent":    {UnreachableReason, func(w *world) { w.members["0-0"].Spec.Suspend = true }},
		"with a bad Secret":         {UnreachableReason, func(w *world) { w.clusters[0].Fault = "taken" }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1)
			w.settle("r1", map[string]string{"0-0": test.outcome})
			test.idle(w)
			require.Empty(t, w.step("r1"))
			require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
			require.Contains(t, w.message, "sluice fleet skip fleets/shop")
			require.Equal(t, []string{"0-0"}, Skippable(w.fleet))

			w.fleet.Annotations = map[string]string{fleet.SkipAnnotation: Approval(w.fleet.Status.Rollout, "0-0")}
			w.settle("r1", nil)
			require.Equal(t, fleet.Complete, w.fleet.Status.Phase)
			w.settle("r2", nil)
			require.Equal(t, fleet.Halted, w.fleet.Status.Phase, "a skip is for one rollout")
		})
	}
}

func TestAFailureOutlastsATemplateThatRendersTheSame(t *testing.T) {
	w := newWorld(t, 2, 1)
	w.settle("bad", map[string]string{"0-0": "Broken"})
	w.clusters = w.clusters[1:]
	w.fleet.Spec.Template.Spec.Interval.Duration++
	w.settle("bad", nil)
	require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
	require.NotContains(t, w.members, "1-0")
}

func TestAWaveThatFailedMustPassTheNextRollout(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.settle("bad", map[string]string{"0-0": "Broken"})
	w.clusters = w.clusters[1:]
	w.settle("fix", nil)
	require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
	require.Regexp(t, "has not passed fix, .* 0-0: it failed in an earlier rollout, at bad", w.message)
	w.add("new-canary", "0")
	w.settle("fix", nil)
	require.Equal(t, fleet.Complete, w.fleet.Status.Phase)

	w.settle("bad+again", nil)
	require.Equal(t, fleet.Halted, w.fleet.Status.Phase, "the render that failed is back")
	require.Equal(t, "fix", w.members["1-0"].Spec.Member.Revision)
}

// The first release saved neither inputs nor failures, and left variables out of the id.
func TestARolloutOfTheFirstReleaseCarriesOn(t *testing.T) {
	for phase, canary := range map[fleet.Phase]string{fleet.Complete: "", fleet.Halted: "Broken"} {
		t.Run(string(phase), func(t *testing.T) {
			w := newWorld(t, 1, 1)
			w.settle("r1", map[string]string{"0-0": canary})
			saved := &w.fleet.Status.Rollout
			saved.Inputs = fleet.Inputs{}
			saved.Failures = nil
			offer := New(w.fleet, meta.Artifact{Revision: "r1"}, "variables")
			offer.Inputs.Snapshot = w.snapshotAt("r1")
			require.NotEqual(t, saved.ID, Target(w.fleet, offer, func(fleet.Rollout) bool { return false }).ID, "its members have another render")
			target := Target(w.fleet, offer, func(fleet.Rollout) bool { return true })
			require.Equal(t, saved.ID, target.ID)
			step, err := Next(w.fleet, Observed{Clusters: w.clusters[1:], Members: w.members, Target: target})
			require.NoError(t, err)
			require.Equal(t, phase, step.Status.Phase)
			require.Empty(t, step.Write)
		})
	}
}
