package rollout

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
	histories = flag.Uint64("histories", 200, "how many histories to play")
)

// history plays commits, plug-ins, people and clusters against the plan. It keeps its own account of what failed where.
type history struct {
	*world
	dice     *rand.Rand
	revision string
	silent   map[string]bool
	// breaks says, by render and cluster, whether the one fails in the other.
	breaks map[[2]string]bool
	// failed has the wave in which a render has failed, by render and cluster, until it succeeds there or a person overrides that.
	failed map[[2]string]string
	// completed has the renders that have reached every wave.
	completed map[string]bool
	// rejected is the render that a person has rolled back, until another renders or they resume.
	rejected string
	// mend undoes the change that keeps the inputs from rendering, if there is one.
	mend   func()
	events []string
}

func TestARenderThatFailedOrWasRolledBackGoesNoFurther(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		dice := rand.New(rand.NewPCG(seed, 0))
		h := &history{
			world: newWorld(t, 1+dice.IntN(2), dice.IntN(3), 1+dice.IntN(3)), dice: dice, revision: "0",
			silent: map[string]bool{}, breaks: map[[2]string]bool{}, failed: map[[2]string]string{}, completed: map[string]bool{},
			events: []string{fmt.Sprint("seed ", seed)},
		}
		h.fleet.Spec.MaxInFlight = 1 + dice.IntN(3)
		h.reconcile()
		for i := range 120 {
			if dice.IntN(3) == 0 {
				h.disturb(i)
			} else if len(h.clusters) > 0 {
				h.runMember(h.clusters[dice.IntN(len(h.clusters))])
			}
			h.reconcile()
		}
		h.wantRecovery()
	}
}

func (h *history) note(format string, args ...any) {
	h.events = append(h.events, fmt.Sprintf(format, args...))
}

// render returns what the newest inputs give.
func (h *history) render() string { return renderOf(h.snapshotAt(h.revision)) }

// String tells the history so far. An assertion calls it only when it fails.
func (h *history) String() string { return strings.Join(h.events, "\n") }

func (h *history) disturb(serial int) {
	ring := fmt.Sprint(h.dice.IntN(3))
	event := h.dice.IntN(15)
	switch {
	case event > 10:
		h.disturbRollback(serial)
	case event == 0:
		h.revision = fmt.Sprintf("%d+%d", h.dice.IntN(5), serial) // often a render that has been there before
		h.note("commit %s", h.revision)
	case event == 1:
		h.revision = fmt.Sprintf("%s+%d", renderOf(h.revision), serial)
		h.note("commit %s", h.revision)
	case event == 10:
		h.pins = fmt.Sprintf("%d+%d", h.dice.IntN(2), serial)
		h.note("a plug-in or a remote base changes to %s", h.pins)
	case event == 2 || len(h.clusters) == 0:
		name := fmt.Sprintf("%d-%d", h.dice.IntN(3), h.dice.IntN(4)) // often one that has left
		if !slices.ContainsFunc(h.clusters, func(c Cluster) bool { return c.Name == name }) {
			h.add(name, ring)
			h.note("%s joins wave %s", name, ring)
		}
	case event == 3 && h.dice.IntN(3) == 0:
		h.skipFailures()
	default:
		h.disturbCluster(event, ring)
	}
}

// disturbRollback starts or ends a rollback, or does what must not end one.
func (h *history) disturbRollback(serial int) {
	switch event := h.dice.IntN(8); {
	case h.mend != nil:
		h.mend()
		h.mend = nil
		h.note("the inputs are %s again", h.render())
	case event < 3 && h.rejected == "" && h.fleet.Status.LastGood != nil:
		h.rejected = h.render()
		metav1.SetMetaDataAnnotation(&h.fleet.ObjectMeta, fleet.RollbackAnnotation, h.fleet.Status.Rollout.ID)
		h.note("a person rolls %s back", h.rejected)
	case event == 0:
		h.resume()
	case event == 3:
		h.logLost = h.rejected != ""
		h.note("the log is lost: %t", h.logLost)
	case event == 4 || event == 5:
		input := []*string{&h.revision, &h.pins}[event-4]
		before := renderOf(*input)
		*input = fmt.Sprint("typo+", serial)
		h.mend = func() { *input = fmt.Sprintf("%s+%d", before, serial) }
		h.note("the inputs are %s", h.render())
	default:
		h.fleet.Spec.Template.Spec.Interval.Duration++
		h.note("the interval changes")
	}
}

func (h *history) resume() {
	delete(h.fleet.Annotations, fleet.RollbackAnnotation)
	h.rejected = ""
	h.logLost = false
	h.note("a person resumes")
}

func (h *history) disturbCluster(event int, ring string) {
	i := h.dice.IntN(len(h.clusters))
	cluster := &h.clusters[i]
	switch event {
	case 4:
		h.note("%s leaves", cluster.Name)
		delete(h.members, cluster.Name)
		h.clusters = slices.Delete(h.clusters, i, i+1)
	case 5:
		cluster.Secret += "x"
		h.note("%s gets another Secret", cluster.Name)
	case 6:
		cluster.Labels = labels.Set{"ring": ring}
		h.note("%s moves to wave %s", cluster.Name, ring)
	default:
		h.silent[cluster.Name] = event == 7
		h.note("%s is silent: %t", cluster.Name, event == 7)
	}
}

// skipFailures does what sluice fleet skip does.
func (h *history) skipFailures() {
	var entries []string
	for _, failure := range h.fleet.Status.Rollout.Failures {
		entries = append(entries, Approval(h.fleet.Status.Rollout, failure.Cluster))
		delete(h.failed, [2]string{renderOf(h.fleet.Status.Rollout.Inputs.Snapshot), failure.Cluster})
	}
	metav1.SetMetaDataAnnotation(&h.fleet.ObjectMeta, fleet.SkipAnnotation, strings.Join(entries, ","))
	h.note("a person skips %v", entries)
}

func (h *history) reconcile() {
	if render := h.render(); render != h.rejected && !isBroken(render) && !h.logLost {
		h.rejected = ""
	}
	before := maps.Clone(h.members)
	for _, name := range h.step(h.revision) {
		member := h.members[name]
		h.note("%s is given %s", name, member.Spec.Member.Snapshot)
		if member.Spec.Member.BackTo != "" {
			continue
		}
		require.True(h, h.rejected == "" || member.Spec.Member.Behind, "%s\nduring a rollback", h)
		if old := before[name]; old == nil || old.Spec.Member.Rollout != member.Spec.Member.Rollout {
			h.wantCleared(member)
		} else {
			require.Equal(h, renderOf(old.Spec.Member.Snapshot), renderOf(member.Spec.Member.Snapshot), "%s\nwithin one rollout", h)
		}
	}
	current := h.fleet.Status.Rollout
	if h.fleet.Annotations[fleet.RollbackAnnotation] != current.ID {
		delete(h.fleet.Annotations, fleet.RollbackAnnotation)
	}
	require.Equal(h, h.rejected != "", goesBack(h.fleet.Status.Phase), "%s", h)
	if current.Completed {
		h.completed[renderOf(current.Inputs.Snapshot)] = true
	}
}

// runMember plays the member's controller. A member that is cleared for its render applies it at once.
func (h *history) runMember(cluster Cluster) {
	member := h.members[cluster.Name]
	if member == nil || member.Status.ObservedGeneration == member.Generation {
		return
	}
	attempt := [2]string{renderOf(member.Spec.Member.Snapshot), cluster.Name}
	if _, known := h.breaks[attempt]; !known {
		h.breaks[attempt] = h.dice.IntN(5) == 0 || isBroken(attempt[0])
	}
	switch {
	case h.silent[cluster.Name]:
		report(member, metav1.ConditionFalse, UnreachableReason)
	case member.Spec.Member.BackTo != "":
		report(member, metav1.ConditionTrue, "Done")
		member.Status.ObservedGeneration = member.Generation
	case AwaitsCatchUp(h.fleet, member):
		reportReturn(member)
	case h.breaks[attempt]:
		report(member, metav1.ConditionFalse, "Broken")
		h.note("%v fails", attempt)
		h.noteFailure(attempt)
	default:
		report(member, metav1.ConditionTrue, "Done")
		member.Status.ObservedGeneration = member.Generation
		delete(h.failed, attempt)
		h.note("%v is healthy", attempt)
	}
}

// noteFailure leaves out the failure of a rollout that had been replaced by then, and one that a person has skipped.
func (h *history) noteFailure(attempt [2]string) {
	current := h.fleet.Status.Rollout
	isCurrent := h.members[attempt[1]].Spec.Member.Rollout == current.ID
	skipped := isListed(h.fleet, fleet.SkipAnnotation, Approval(current, attempt[1]))
	if _, known := h.failed[attempt]; !known && isCurrent && !skipped {
		h.failed[attempt] = h.waveOf(attempt[1])
	}
}

func (h *history) waveOf(name string) string {
	return h.clusters[slices.IndexFunc(h.clusters, func(c Cluster) bool { return c.Name == name })].Labels["ring"]
}

func (h *history) wantCleared(member *api.Kustomization) {
	render := renderOf(member.Spec.Member.Snapshot)
	for attempt, wave := range h.failed {
		if attempt[0] == render && !h.completed[render] && h.waveOf(member.Spec.Member.Cluster) > wave {
			require.Fail(h, "a render that failed has reached a later wave", "%s\nbut %v failed in wave %s", h, attempt, wave)
		}
	}
}

// wantRecovery shows that no history leaves a Fleet stuck: a good commit reaches every cluster.
func (h *history) wantRecovery() {
	h.add("last", "2")
	h.revision = "good"
	h.pins = ""
	h.logLost = false
	clear(h.silent)
	for range 3 * (len(h.clusters) + len(h.fleet.Spec.Waves)) {
		h.reconcile()
		if h.fleet.Status.Phase == fleet.Halted {
			h.skipFailures()
		}
		for _, cluster := range h.clusters {
			h.breaks[[2]string{h.render(), cluster.Name}] = false
			h.runMember(cluster)
		}
	}
	require.Equal(h, fleet.Complete, h.fleet.Status.Phase, "%s", h)
	for _, cluster := range h.fleet.Status.Clusters {
		require.Equal(h, fleet.Healthy, cluster.State, "%s", h)
	}
}
