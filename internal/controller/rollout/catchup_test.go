package rollout

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// settle steps until nothing more is written. The clusters that outcomes names are not Ready, for that reason.
func (w *world) settle(revision string, outcomes map[string]string) {
	for written := w.step(revision); len(written) > 0; written = w.step(revision) {
		for _, name := range written {
			if reason := outcomes[name]; reason != "" {
				report(w.members[name], metav1.ConditionFalse, reason)
			} else {
				report(w.members[name], metav1.ConditionTrue, "Done")
			}
		}
	}
}

func (w *world) add(name, ring string) {
	w.clusters = append(w.clusters, Cluster{Name: name, Secret: name, Labels: labels.Set{"ring": ring}})
}

func TestAClusterCatchesUpOnlyOnARolloutThatGoesOnOrCompleted(t *testing.T) {
	for name, test := range map[string]struct {
		peer   string
		paused bool
		next   string
		waits  bool
	}{
		"complete":                  {next: "r1"},
		"paused":                    {next: "r1", paused: true, waits: true},
		"halted":                    {next: "r1", peer: "Broken", waits: true},
		"replaced once complete":    {next: "r2"},
		"replaced before it's done": {next: "r2", peer: "Broken", waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 2)
			w.settle("r1", map[string]string{"1-0": test.peer, "1-1": UnreachableReason})
			w.fleet.Spec.Paused = test.paused
			reportReturn(w.members["1-1"])
			w.step(test.next)
			require.Equal(t, test.waits, AwaitsCatchUp(w.fleet, w.members["1-1"]))
		})
	}
}

func TestALateFailureStopsAClusterThatHasYetToCatchUp(t *testing.T) {
	for reason, phase := range map[string]fleet.Phase{"": fleet.Complete, UnreachableReason: fleet.Halted} {
		w := newWorld(t, 1, 2)
		w.settle("r1", map[string]string{"1-1": reason})
		report(w.members["0-0"], metav1.ConditionFalse, "Broken")
		w.step("r1")
		w.clusters = w.clusters[1:]
		w.step("r1")
		require.Equal(t, phase, w.fleet.Status.Phase)
	}
}

func TestClustersThatReturnKeepToMaxInFlight(t *testing.T) {
	w := newWorld(t, 3)
	w.fleet.Spec.MaxInFlight = 1
	w.settle("r1", map[string]string{"0-1": UnreachableReason, "0-2": UnreachableReason})
	first := w.members["0-1"]
	second := w.members["0-2"]
	reportReturn(first)
	reportReturn(second)
	w.step("r1")
	require.False(t, AwaitsCatchUp(w.fleet, first))
	require.True(t, AwaitsCatchUp(w.fleet, second))

	report(second, metav1.ConditionUnknown, "Progressing")
	w.step("r1")
	require.True(t, AwaitsCatchUp(w.fleet, second), "a new run does not jump the queue")
	reportReturn(second)
	report(first, metav1.ConditionTrue, "Done")
	w.step("r1")
	require.False(t, AwaitsCatchUp(w.fleet, second))
}

func TestAClusterThatJoinsGetsWhatItsWaveRuns(t *testing.T) {
	for name, test := range map[string]struct {
		ring, canary, want string
		paused             bool
	}{
		"a wave that waits for approval": {ring: "1", want: "old"},
		"a wave that has the rollout":    {ring: "0", want: "new"},
		"the same, while paused":         {ring: "0", paused: true, want: "new"},
		"a wave behind a halt":           {ring: "1", canary: "Broken", want: "old"},
		"the wave that has failed":       {ring: "0", canary: "Broken", want: "old"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1)
			w.settle("old", nil)
			w.fleet.Spec.Waves[1].NeedsApproval = true
			w.settle("new", map[string]string{"0-0": test.canary})
			w.fleet.Spec.Paused = test.paused
			w.add("joined", test.ring)
			require.Equal(t, []string{"joined"}, w.step("new"))
			require.Equal(t, test.want, w.members["joined"].Spec.Member.Revision)
		})
	}
}

func TestAClusterWithABadSecretHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, 2)
	w.settle("r1", nil)
	w.add("Bad_Name", "0")
	w.clusters = append(w.clusters, Cluster{Name: "0-0", Secret: "twin", Labels: labels.Set{"ring": "0"}})
	var err error
	w.clusters, err = Select(w.fleet, w.clusters)
	require.NoError(t, err)
	w.settle("r2", nil)
	require.Equal(t, fleet.Complete, w.fleet.Status.Phase)
	var states []fleet.State
	for _, cluster := range w.fleet.Status.Clusters {
		states = append(states, cluster.State)
	}
	require.Equal(t, []fleet.State{fleet.Invalid, fleet.Healthy, fleet.Invalid}, states)
	require.Equal(t, "r1", w.members["0-0"].Spec.Member.Revision)
}
