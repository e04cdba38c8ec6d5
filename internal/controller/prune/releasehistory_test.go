package prune_test

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

// chartRun is a HelmRelease's newest run, in a history that moves objects to and from releases.
type chartRun struct {
	// values are the release's folder as the Kustomization "root" has last applied it.
	values     folder
	generation int64
	started    time.Time
	atGate     bool
	inSync     bool
}

// releaseHistory has the HelmReleases hr.p and hr.q. Each renders the objects of the folder of its name.
type releaseHistory struct {
	*history
	// leftovers counts the objects that upgrades have left in place.
	leftovers int
}

func (h *releaseHistory) folders() []string { return []string{"root", "a", "b", "hr.p", "hr.q"} }

func (h *releaseHistory) wanted(r revision) (names []string) {
	for _, dir := range h.folders() {
		names = append(names, r[dir].objects...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return releaseOf(name) != "" })
}

func (h *releaseHistory) edit(r revision) {
	dir := pick(h.dice, h.folders())
	object := pick(h.dice, h.wanted(r))
	switch choice := h.dice.IntN(8); {
	case choice < 4:
		h.tell("  move %s to %s", object, dir)
		r.move(object, dir)
	case choice == 4:
		added := h.newName("cm")
		h.tell("  add %s to %s", added, dir)
		r.add(dir, added)
	case choice == 5 && !slices.Contains(h.permanent, object):
		h.tell("  remove %s", object)
		r.remove(object)
	case choice == 6:
		h.tell("  set %s broken: %t", dir, !r[dir].broken)
		r.setBroken(dir, !r[dir].broken)
	}
}

// followRoot gives the HelmReleases the values that the Kustomization "root" has applied.
func (h *releaseHistory) followRoot() {
	root := h.owners["root"]
	applied := root.applies[len(root.applies)-1].Tree
	before := root.applies[max(len(root.applies)-2, 0)].Tree
	h.changes = map[string]prune.Changes{"root": {
		Pending: h.changedReleases(applied, root.render.Tree), Written: h.changedReleases(before, applied), Revision: applied,
	}}
	for _, release := range h.charts {
		if values := h.revisionNamed(applied)[release.Name]; !hasSameValues(values, release.run.values) {
			release.run.values = values
			release.unrendered = true
			release.Generation++
			release.progress = prune.Rendering
		}
	}
}

func (h *releaseHistory) markRelease(release *chart, progress prune.Progress, ready metav1.ConditionStatus, reason string) {
	since := h.now
	if before := release.Status.Conditions[0]; before.Status == ready {
		since = before.LastTransitionTime.Time
	}
	release.mark(progress, ready, since)
	release.Status.Conditions[0].Reason = reason
	release.Status.Conditions[0].ObservedGeneration = release.Generation
}

func (h *releaseHistory) lacksDependency(release *chart) bool {
	first := h.charts[0]
	ready := first.Status.Conditions[0]
	isReady := ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == first.Generation
	return len(release.Spec.DependsOn) > 0 && !isReady
}

// stepRelease does what the HelmRelease controller and the stages would do next, and reports whether anything changed.
func (h *releaseHistory) stepRelease(release *chart) bool {
	before := release.DeepCopy()
	wasAtGate := release.run.atGate
	isBehind := release.run.generation != release.Generation
	switch {
	case release.Spec.Suspend:
	case isBehind && h.lacksDependency(release):
		h.markRelease(release, prune.Rendering, metav1.ConditionFalse, meta.DependencyNotReadyReason)
	case isBehind && release.run.values.broken:
		release.run = chartRun{values: release.run.values, generation: release.Generation}
		h.markRelease(release, prune.Stuck, metav1.ConditionFalse, meta.BuildFailedReason)
	case isBehind:
		release.run = chartRun{values: release.run.values, generation: release.Generation, started: h.now, atGate: true}
		release.render = upgradeTo("", strings.Join(release.run.values.objects, " ")).Render
		release.unrendered = false
		h.markRelease(release, prune.Settled, metav1.ConditionUnknown, meta.ProgressingReason)
	case release.run.atGate || release.run.inSync:
		h.upgrade(release)
	}
	return !reflect.DeepEqual(before, release.HelmRelease) || wasAtGate != release.run.atGate
}

// upgrade plans for a release, and does what the plan allows. For a release that is in sync, that is only to sweep its leftovers.
func (h *releaseHistory) upgrade(release *chart) {
	request := prune.ReleaseRequest{Self: release.HelmRelease, Policy: h.policy, Run: prune.Run{
		ID: fmt.Sprint(release.run.generation), Started: release.run.started, Applied: release.run.inSync,
	}}
	if release.run.atGate {
		request.Render = release.render
		for _, entry := range release.Status.Inventory.Entries {
			request.Forecast.Upgraded = append(request.Forecast.Upgraded, entry.ID)
		}
		request.Forecast.OutOf = len(request.Forecast.Upgraded)
	}
	request.Moves = prune.FindMoves(atHead{h.cluster}, request, h.now)
	plan := prune.PlanRelease(request)
	if plan.AwaitsPeers {
		return
	}
	release.Status.Deletions = plan.Deletions
	if len(plan.Held) > 0 {
		h.markRelease(release, prune.Settled, metav1.ConditionFalse, "DeletionsHeld")
		return
	}
	stale := request.Stale()
	release.Status.Leftovers = nil
	for _, id := range stale {
		newOwner := cmp.Or(request.Moves.ToKustomization[id.String()], request.Moves.ToRelease[id.String()])
		switch {
		case h.objects[id.Name] != release.Name:
		case newOwner != "":
			h.objects[id.Name] = path.Base(newOwner)
		case slices.Contains(plan.Leftovers, id.String()) && !slices.Contains(plan.Delete, id.String()):
			release.Status.Leftovers = append(release.Status.Leftovers, id.String())
		default:
			h.delete(id)
		}
	}
	if len(release.Status.Leftovers) == 0 {
		release.Status.Deletions = nil
	}
	if release.run.atGate {
		h.leftovers += len(release.Status.Leftovers)
		h.deployValues(release)
	}
}

func (h *releaseHistory) deployValues(release *chart) {
	for _, object := range release.run.values.objects {
		h.objects[object] = release.Name
	}
	release.deploy(strings.Join(release.run.values.objects, " "))
	release.admitted = h.next()
	release.run.atGate = false
	release.run.inSync = true
	h.markRelease(release, prune.Settled, metav1.ConditionTrue, meta.SucceededReason)
}

func (h *releaseHistory) stepAny(name string) bool {
	defer h.followRoot()
	if i := slices.IndexFunc(h.charts, func(release *chart) bool { return release.Name == name }); i >= 0 {
		return h.stepRelease(h.charts[i])
	}
	return h.step(name, false)
}

func (h *releaseHistory) settleAll() bool {
	for range 200 {
		busy := false
		for _, name := range h.folders() {
			busy = h.stepAny(name) || busy
		}
		if !busy {
			return true
		}
	}
	return false
}

func (h *releaseHistory) setSuspended(name string, suspended bool) {
	h.tell("suspend %s: %t", name, suspended)
	if h.owners[name] != nil {
		h.suspend(name, suspended)
	}
	for _, release := range h.charts {
		if release.Name == name && release.Spec.Suspend != suspended {
			release.Spec.Suspend = suspended
			release.Generation++
			release.progress = prune.Rendering
		}
	}
}

// moveInTwoCommits gives a release an object, and takes it from its old owner only when all have settled.
func (h *releaseHistory) moveInTwoCommits() {
	object := pick(h.dice, h.wanted(h.head()))
	to := pick(h.dice, h.charts).Name
	if slices.Contains(h.head()[to].objects, object) {
		return
	}
	h.tell("commit a copy of %s in %s, settle, and commit the rest of the move", object, to)
	h.commit(func(r revision) { r.add(to, object) })
	h.settleAll()
	h.now = h.now.Add(time.Minute)
	h.commit(func(r revision) { r.move(object, to) })
}

func (h *releaseHistory) event() {
	name := pick(h.dice, h.folders())
	h.now = h.now.Add(time.Second)
	switch choice := h.dice.IntN(100); {
	case choice < 6:
		h.commitEdits(h.edit)
	case choice < 9:
		h.setSuspended(name, h.dice.IntN(2) == 0)
	case choice == 9:
		h.tell("ten minutes pass")
		h.now = h.now.Add(10 * time.Minute)
	case choice == 10:
		h.moveInTwoCommits()
	case choice < 15:
		h.tell("settle")
		h.settleAll()
	case h.stepAny(name):
		h.tell("step %s: %v, leftovers %v and %v", name, h.states(), h.charts[0].Status.Leftovers, h.charts[1].Status.Leftovers)
	}
}

func (h *releaseHistory) start() {
	h.head().add("root", "hr.p", "hr.q")
	h.head().add("hr.p", "p1", "p2", "p3", "pvc1")
	h.head().add("hr.q", "q1", "q2", "q3")
	h.permanent = append(h.permanent, "p1", "p2", "pvc1", "q1")
	h.settle()
	for _, name := range []string{"hr.p", "hr.q"} {
		release := h.install(name, "")
		release.run.values = h.head()[name]
		h.deployValues(release)
	}
	if h.dice.IntN(2) == 0 {
		h.tell("hr.q depends on hr.p")
		h.charts[1].Spec.DependsOn = dependsOn("", "hr.p")
	}
}

func (h *releaseHistory) play() string {
	lost := func() bool {
		return slices.ContainsFunc(h.deleted, func(object string) bool { return slices.Contains(h.permanent, object) })
	}
	h.start()
	for i := 0; i < 120 && !lost(); i++ {
		h.event()
	}
	if !lost() {
		h.mend()
		for _, release := range h.charts {
			h.setSuspended(release.Name, false)
		}
		if !h.settleAll() {
			return "it never settles"
		}
	}
	if lost() {
		return fmt.Sprintf("a permanent object is among the deleted: %v", h.deleted)
	}
	for _, release := range h.charts {
		held := release.Status.Deletions.CountHeld()
		for _, group := range release.Status.Deletions.In(api.DeletionMoving) {
			if to := h.HelmRelease(prune.ReleaseKey(group.To)); to != nil && to.Status.Deletions.CountHeld() > 0 {
				held += len(group.Objects) // the new owner's upgrade waits for approval
			}
		}
		if release.run.inSync && held != len(release.Status.Leftovers) {
			return fmt.Sprintf("%s has the leftovers %v, and holds %d", release.Name, release.Status.Leftovers, held)
		}
	}
	if orphans := h.orphans(); len(orphans) > 0 {
		return fmt.Sprintf("no owner lists %v", orphans)
	}
	return ""
}

// orphans returns the objects of the cluster that their owner does not list.
func (h *releaseHistory) orphans() (names []string) {
	listed := map[string][]string{}
	for name, o := range h.owners {
		for _, entry := range o.Status.Inventory.Entries {
			listed[name] = append(listed[name], entry.ID)
		}
	}
	for _, release := range h.charts {
		listed[release.Name] = slices.Clone(release.Status.Leftovers)
		for _, entry := range release.Status.Inventory.Entries {
			listed[release.Name] = append(listed[release.Name], entry.ID)
		}
	}
	for object, owner := range h.objects {
		if h.owners[object] == nil && !slices.Contains(listed[owner], idsOf(object)[0]) {
			names = append(names, object+" of "+owner)
		}
	}
	return names
}

func TestNoHistoryLosesAnObjectThatMovesToOrFromARelease(t *testing.T) {
	leftovers := 0
	deletions := 0
	count := playHistories(t, 6, func(base *history) string {
		h := &releaseHistory{history: base}
		problem := h.play()
		leftovers += h.leftovers
		deletions += len(h.deleted)
		return problem
	})
	require.Greater(t, leftovers, count/10, "the histories must reach upgrades that leave objects in place")
	require.Greater(t, deletions, count/4, "a plan that deletes nothing would pass")
}
