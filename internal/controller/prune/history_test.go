package prune_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

var (
	histories = flag.Uint64("histories", 3000, "how many random histories to play")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
)

// history is a random row of commits and of events in the cluster.
type history struct {
	*cluster
	dice  *rand.Rand
	story []string
	// permanent are the objects that every revision has.
	permanent []string
	// rollbacks lets Kustomizations be rolled back and released.
	rollbacks bool
	// immutableEdits lets commits change fields that only force can apply.
	immutableEdits bool
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func (h *history) tell(format string, args ...any) {
	h.story = append(h.story, fmt.Sprintf(format, args...))
}

func (h *history) newName(prefix string) string { return fmt.Sprint(prefix, h.next()) }

// edit makes one change to a revision.
func (h *history) edit(r revision) {
	if h.immutableEdits && h.dice.IntN(2) == 0 {
		h.editImmutable(r)
		return
	}
	dirs := r.below("root")
	dir := pick(h.dice, dirs)
	children := slices.Sorted(maps.Keys(r[dir].children))
	switch choice := h.dice.IntN(10); {
	case choice < 3:
		object := pick(h.dice, r.objects())
		h.tell("  move %s to %s", object, dir)
		r.move(object, dir)
		if release := releaseOf(object); release != "" && h.dice.IntN(3) > 0 {
			renamed := h.newName("hr") + "." + release
			h.tell("  and rename it to %s", renamed)
			r.remove(object)
			r.add(dir, renamed)
		}
	case choice == 3:
		object := h.newName("cm")
		h.tell("  add %s to %s", object, dir)
		r.add(dir, object)
	case choice == 4:
		if object := pick(h.dice, r.objects()); !slices.Contains(h.permanent, object) {
			h.tell("  remove %s", object)
			r.remove(object)
		}
	case choice == 5:
		h.tell("  set %s broken: %t", dir, !r[dir].broken)
		r.setBroken(dir, !r[dir].broken)
	case choice == 6:
		child := h.newName("k")
		object := pick(h.dice, r.objects())
		h.tell("  add %s below %s, and move %s there", child, dir, object)
		r.addChild(dir, child, child)
		r.add(child, h.newName("cm"), h.newName("cm"))
		r.move(object, child)
	case len(children) > 0:
		h.editChild(r, dir, pick(h.dice, children))
	}
}

func (h *history) editChild(r revision, parent, child string) {
	dir := r[parent].children[child]
	subtree := r.below(dir)
	r.removeChild(child)
	elsewhere := pick(h.dice, r.below("root"))
	switch renamed := h.newName("k"); h.dice.IntN(4) {
	case 0:
		h.tell("  rename %s to %s", child, renamed)
		r.addChild(parent, renamed, dir)
	case 1:
		h.tell("  rename %s and its folder to %s", child, renamed)
		r[renamed] = r[dir]
		delete(r, dir)
		r.addChild(parent, renamed, renamed)
	case 2:
		h.tell("  move %s below %s", child, elsewhere)
		r.addChild(elsewhere, child, dir)
	default:
		h.tell("  remove %s, and move its permanent objects to %s", child, elsewhere)
		for _, removed := range subtree {
			for _, object := range r[removed].objects {
				if slices.Contains(h.permanent, object) {
					r.add(elsewhere, object)
				}
			}
			delete(r, removed)
		}
	}
}

func (h *history) commitEdits(edit func(revision)) {
	h.tell("commit %d", len(h.revisions))
	h.commit(func(r revision) {
		for range 1 + h.dice.IntN(2) {
			edit(r)
		}
	})
}

func (h *history) event() {
	name := pick(h.dice, h.names())
	h.now = h.now.Add(time.Second)
	switch choice := h.dice.IntN(100); {
	case choice < 6:
		h.commitEdits(h.edit)
	case choice < 9:
		h.tell("suspend %s: %t", name, !h.owners[name].Spec.Suspend)
		h.suspend(name, !h.owners[name].Spec.Suspend)
	case choice == 9:
		h.tell("restart")
		h.restart(false)
	case choice == 10:
		h.tell("ten minutes pass")
		h.now = h.now.Add(10 * time.Minute)
	case choice < 13:
		if !slices.ContainsFunc(h.owners[name].Status.Deletions.In(), h.admitsLoss) {
			h.tell("approve %s", name)
			h.approve(name)
		}
	case choice < 16:
		h.tell("settle")
		h.settle()
	case choice < 20 && h.rollbacks:
		h.toggleRollback(name)
	default:
		fails := h.dice.IntN(8) == 0
		before := h.owners[name].run.phase
		if h.step(name, fails) {
			h.tell("step %s from phase %d (apply fails: %t): %v", name, before, fails, h.states())
		}
	}
}

// admitsLoss reports whether to approve a group is to accept that a permanent object may be deleted.
func (h *history) admitsLoss(group api.DeletionGroup) bool {
	isPermanent := func(name string) bool { return slices.Contains(h.permanent, path.Base(name)) }
	mayBePermanent := func(name string) bool { return isPermanent(name) || strings.HasPrefix(name, "Kustomization/") }
	byRollback := h.rollbacks && group.State == api.DeletionHeld && !group.Replace && slices.ContainsFunc(group.Objects, mayBePermanent)
	return byRollback || group.State == api.DeletionUndecided || slices.ContainsFunc(group.Takes, isPermanent)
}

// mend resumes and repairs everything, as an operator would in the end.
func (h *history) mend() {
	h.tell("mend")
	h.commit(func(r revision) {
		for dir := range r {
			r.setBroken(dir, false)
		}
	})
	for _, name := range h.names() {
		h.suspend(name, false)
		h.owners[name].Status.Rollback = nil
	}
}

// isHeld reports whether an object, or a Kustomization above it, waits for approval.
func (h *history) isHeld(object string) bool {
	states := h.states()
	above := h.objects[object]
	for range len(h.owners) + 1 {
		if states[object].NeedsApproval() {
			return true
		}
		object = above
		above = h.ownerOf(kustomizev1.KustomizationKind, object)
	}
	return false
}

// isOrphaned reports whether an object, or a Kustomization above it, was left by one that was deleted while suspended.
func (h *history) isOrphaned(object string) bool {
	above := h.objects[object]
	for range len(h.owners) + 1 {
		if h.orphaned[object] {
			return true
		}
		object = above
		above = h.ownerOf(kustomizev1.KustomizationKind, object)
	}
	return false
}

// play returns what went wrong, or "".
func (h *history) play() string {
	lost := func() bool {
		return slices.ContainsFunc(h.deleted, func(object string) bool { return slices.Contains(h.permanent, object) })
	}
	h.settle()
	for range 120 {
		h.event()
		if lost() {
			return fmt.Sprintf("a permanent object is among the deleted: %v", h.deleted)
		}
	}
	h.mend()
	if !h.settle() {
		return "it never settles"
	}
	if lost() {
		return fmt.Sprintf("a permanent object is among the deleted: %v", h.deleted)
	}
	wanted := h.head().objects()
	for _, object := range wanted {
		if h.objects[object] == "" {
			return object + " is missing"
		}
	}
	for object, owner := range h.objects {
		if !slices.Contains(wanted, object) && !h.isHeld(object) && !h.isOrphaned(object) {
			return fmt.Sprintf("%s of %s is neither deleted nor held: %v", object, owner, h.states())
		}
	}
	return ""
}

// playHistories gives test one history for each seed, and fails with the story of the first that has a problem.
// It plays a share of -histories, and returns how many.
func playHistories(t *testing.T, share uint64, test func(*history) (problem string)) int {
	t.Helper()
	count := *histories
	if suite.FewerSeeds() {
		count = min(count, 300)
	}
	count = max(count/share, 1)
	for i := range count {
		seed := *firstSeed + i
		h := &history{cluster: newCluster(defaultPolicy(), threeFolders()), dice: rand.New(rand.NewPCG(seed, 0)), permanent: []string{"r1", "a1", "a2", "b1"}}
		if problem := test(h); problem != "" {
			t.Fatalf("seed %d: %s\n%s", seed, problem, strings.Join(h.story, "\n"))
		}
	}
	return int(count)
}

func TestNoHistoryDeletesAPermanentObjectOrForgetsARemovedOne(t *testing.T) {
	deletions := 0
	count := playHistories(t, 1, func(h *history) string {
		problem := h.play()
		deletions += len(h.deleted)
		return problem
	})
	require.Greater(t, deletions, count/4, "a plan that deletes nothing would pass")
}
