package rollout

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// world plays the API server and the members' controller.
type world struct {
	*testing.T
	fleet    *fleet.Fleet
	clusters []Cluster
	members  map[string]*api.Kustomization
	// updating are the members that have been written, and have yet to report.
	updating []*api.Kustomization
	// pins stands for the variables, remote bases and plug-ins. Like a revision, it may change and render the same.
	pins string
	// logLost says that the log lacks the current rollout.
	logLost bool
	// message is that of the last step.
	message string
}

// newWorld has one wave for each of sizes, whose clusters are called WAVE-N.
func newWorld(t *testing.T, sizes ...int) *world {
	w := &world{T: t, fleet: &fleet.Fleet{ObjectMeta: metav1.ObjectMeta{Namespace: "fleets", Name: "shop"}}, members: map[string]*api.Kustomization{}}
	for i, size := range sizes {
		ring := labels.Set{"ring": fmt.Sprint(i)}
		w.fleet.Spec.Waves = append(w.fleet.Spec.Waves, fleet.Wave{Name: fmt.Sprint(i), Selector: &metav1.LabelSelector{MatchLabels: ring}})
		for n := range size {
			name := fmt.Sprintf("%d-%d", i, n)
			w.clusters = append(w.clusters, Cluster{Name: name, Secret: name, Labels: ring})
		}
	}
	return w
}

func (w *world) offer(revision string) fleet.Rollout {
	offer := New(w.fleet, meta.Artifact{Revision: revision}, w.pins)
	offer.Inputs.Snapshot = w.snapshotAt(revision)
	return offer
}

// target plays the Fleet's controller, which compares renders.
func (w *world) target(offer fleet.Rollout) fleet.Rollout {
	render := renderOf(offer.Inputs.Snapshot)
	rendersAlike := func(earlier fleet.Rollout) bool { return renderOf(earlier.Inputs.Snapshot) == render }
	if !IsHeld(w.fleet) {
		return Target(w.fleet, offer, rendersAlike)
	}
	var recheck Recheck
	switch rejected := w.fleet.Status.Rollout; {
	case HasInputsOf(w.fleet, rejected, offer):
		recheck.Objects = Same
	case isBroken(render):
		recheck.Objects = Broken
	case w.logLost:
		recheck.Objects = Unknown
	case rendersAlike(rejected):
		recheck.Objects = Same
	}
	return TargetWhileHeld(w.fleet, offer, recheck, rendersAlike)
}

// isBroken reports whether a revision or the pins stand for inputs that do not render.
func isBroken(render string) bool { return strings.Contains(render, "typo") }

// step returns the clusters whose turn has come.
func (w *world) step(revision string) (written []string) {
	target := w.target(w.offer(revision))
	step, err := Next(w.fleet, Observed{Clusters: w.clusters, Members: w.members, Target: target, Good: &Snapshot{}})
	require.NoError(w, err)
	w.fleet.Status = step.Status
	w.message = step.Message
	for _, member := range step.Write {
		name := member.Spec.Member.Cluster
		member.Generation = 1
		if old := w.members[name]; old != nil {
			member.Generation = old.Generation + 1
			member.Status = old.Status
			member.Spec.Suspend = old.Spec.Suspend
		}
		w.members[name] = member
		w.updating = append(w.updating, member)
		written = append(written, name)
	}
	return written
}

func report(member *api.Kustomization, status metav1.ConditionStatus, reason string) {
	member.Status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: status, Reason: reason, ObservedGeneration: member.Generation}}
}

// renderOf stands for rendering: the revisions "a" and "a+readme" give the same objects.
func renderOf(revision string) string {
	render, _, _ := strings.Cut(revision, "+")
	return render
}

// snapshotAt returns a name for all the inputs, which renderOf understands.
func (w *world) snapshotAt(revision string) string {
	return renderOf(revision) + "/" + renderOf(w.pins) + "+" + revision + w.pins
}

func reportReturn(member *api.Kustomization) {
	report(member, metav1.ConditionFalse, UnreachableReason)
	member.Status.Conditions[0].Message = ReturnedMessage
}

func TestNoOrderOfReportsBreaksTheWavesOrTheBound(t *testing.T) {
	for seed := range uint64(200) {
		dice := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, 1+dice.IntN(3), dice.IntN(8), 1+dice.IntN(20))
		w.fleet.Spec.MaxInFlight = 1 + dice.IntN(4)
		doomed, failed := fmt.Sprint("1-", dice.IntN(12)), false
		for {
			written := w.step("r1")
			require.False(t, failed && len(written) > 0, "seed %d: %v begin after a failure", seed, written)
			require.LessOrEqual(t, len(w.updating), w.fleet.Spec.MaxInFlight, "seed %d", seed)
			if len(w.updating) == 0 {
				break
			}
			for _, member := range w.updating {
				require.Equal(t, w.updating[0].Spec.Member.Cluster[0], member.Spec.Member.Cluster[0], "seed %d: two waves at once", seed)
			}
			i := dice.IntN(len(w.updating))
			if report(w.updating[i], metav1.ConditionTrue, "Done"); w.updating[i].Spec.Member.Cluster == doomed {
				report(w.updating[i], metav1.ConditionFalse, "Broken")
				failed = true
			}
			w.updating = append(w.updating[:i], w.updating[i+1:]...)
		}
		if failed {
			require.Equal(t, fleet.Halted, w.fleet.Status.Phase, "seed %d", seed)
			require.NotContains(t, w.members, "2-0", "seed %d", seed)
		} else {
			require.Equal(t, fleet.Complete, w.fleet.Status.Phase, "seed %d", seed)
			require.Len(t, w.members, len(w.clusters), "seed %d", seed)
		}
	}
}

func TestAWaveThatIsAllOutOfReachProvesNothing(t *testing.T) {
	w := newWorld(t, 1, 1)
	require.Equal(t, []string{"0-0"}, w.step("r1"))
	report(w.members["0-0"], metav1.ConditionFalse, UnreachableReason)
	require.Empty(t, w.step("r1"))
	require.Equal(t, fleet.Progressing, w.fleet.Status.Phase)
	report(w.members["0-0"], metav1.ConditionTrue, "Done")
	require.Equal(t, []string{"1-0"}, w.step("r1"))
}

func TestOnlyARolloutThatCompletedIsGoneBackTo(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.fleet.Spec.RollbackOnFailure = true
	for _, name := range []string{"0-0", "1-0"} {
		require.Equal(t, []string{name}, w.step("good"))
		report(w.members[name], metav1.ConditionTrue, "Done")
	}
	w.step("good")
	good := w.fleet.Status.Rollout.ID
	require.Equal(t, []string{"0-0"}, w.step("overtaken"))
	require.Equal(t, []string{"0-0"}, w.step("bad"))
	report(w.members["0-0"], metav1.ConditionFalse, "Broken")
	require.Equal(t, []string{"0-0"}, w.step("bad"))
	require.Equal(t, fleet.RollingBack, w.fleet.Status.Phase)
	require.Equal(t, good, w.members["0-0"].Spec.Member.BackTo)
}

func TestAFailureIsNotForgotten(t *testing.T) {
	for name, hide := range map[string]func(*api.Kustomization){
		"when the cluster goes away": func(member *api.Kustomization) { report(member, metav1.ConditionFalse, UnreachableReason) },
		"when it is rolled back": func(member *api.Kustomization) {
			report(member, metav1.ConditionTrue, "Done")
			member.Status.Rollback = &api.Rollback{Run: "1-a"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, 1)
			w.step("bad")
			report(w.members["0-0"], metav1.ConditionTrue, "Done")
			report(w.members["0-1"], metav1.ConditionFalse, "Broken")
			w.step("bad")
			hide(w.members["0-1"])
			require.Empty(t, w.step("bad"))
			require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
			require.False(t, AwaitsCatchUp(w.fleet, w.members["0-1"]), "only its own retry can end the halt")
		})
	}
}

func TestAWaveStaysProvenWhenItsClustersGoAway(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.fleet.Spec.Waves[1].NeedsApproval = true
	w.step("r1")
	report(w.members["0-0"], metav1.ConditionTrue, "Done")
	w.step("r1")
	report(w.members["0-0"], metav1.ConditionFalse, UnreachableReason)
	w.step("r1")
	require.Equal(t, fleet.AwaitingApproval, w.fleet.Status.Phase)
	w.step("r2")
	report(w.members["0-0"], metav1.ConditionFalse, UnreachableReason)
	w.step("r2")
	require.Equal(t, fleet.Progressing, w.fleet.Status.Phase)
}

func TestWavesThatCannotWorkAreNamed(t *testing.T) {
	w := newWorld(t, 0, 1)
	step, err := Next(w.fleet, Observed{Clusters: w.clusters, Target: fleet.Rollout{ID: "a"}})
	require.NoError(t, err)
	require.Contains(t, step.Message, "; wave 0 selects no cluster")
	w.fleet.Spec.Waves[0].Selector = nil
	_, err = Next(w.fleet, Observed{Clusters: w.clusters, Target: fleet.Rollout{ID: "a"}})
	require.ErrorContains(t, err, "spec.waves[0] has no selector")
}

func TestClustersThatLeaveOneByOneCountTogether(t *testing.T) {
	w := newWorld(t, 5)
	w.fleet.Spec.Template.Spec.DeletionPolicy = "Delete"
	w.step("r1")
	began := time.Now()
	selecting := func(clusters int, after time.Duration) Step {
		step := Step{}
		step.AddRemovals(w.fleet, Observed{Clusters: w.clusters[:clusters], Members: w.members}, true, began.Add(after))
		w.fleet.Status = step.Status
		return step
	}
	require.Empty(t, selecting(4, 0).Remove)
	require.Empty(t, selecting(3, settleFor-time.Second).Remove)
	waiting := selecting(3, settleFor)
	require.Empty(t, waiting.Remove, "the second has started the wait anew")
	require.Equal(t, settleFor-time.Second, waiting.Wait)
	require.Len(t, selecting(3, 2*settleFor).Remove, 2)

	require.NotEmpty(t, selecting(2, 2*settleFor).Status.RemovalCode)
	require.Empty(t, selecting(2, time.Hour).Remove)
}

func TestMetadataThatNoMemberMayHaveIsRefused(t *testing.T) {
	for cause, metadata := range map[string]fleet.Metadata{
		`spec.template.metadata.labels: Invalid value: "Shop Team"`: {Labels: labels.Set{"team": "Shop Team"}},
		`spec.template.metadata.annotations: Invalid value: "a b"`:  {Annotations: labels.Set{"a b": ""}},
	} {
		w := newWorld(t, 1)
		w.fleet.Spec.Template.Metadata = metadata
		_, err := Member(w.fleet, w.clusters[0], fleet.Rollout{})
		require.ErrorContains(t, err, cause)
	}
}
