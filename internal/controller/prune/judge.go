package prune

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// judge gives each open object its state, and returns the status without its groups.
//
// Each reopened set is judged on its own. Together with what later commits have
// dropped, a row of ordinary prunes would look like a single large one.
func (p planner) judge(stale, open []*staleObject, peers *peerState) api.Deletions {
	sets := map[hold][]*staleObject{}
	var tightest hold
	for _, object := range open {
		sets[object.reopened] = append(sets[object.reopened], object)
		isTighter := tightest == hold{} || object.reopened.kept < tightest.kept
		if object.reopened != (hold{}) && isTighter {
			tightest = object.reopened
		}
	}
	from := p.removedFrom(stale, open, tightest)
	deletions := api.Deletions{OutOf: from.Size, Emptied: from.Emptied}
	if len(open) > 0 {
		deletions.WaitsFor = peers.waitsFor()
	}
	for was, set := range sets {
		p.judgeSet(set, p.removedFrom(stale, set, was), peers.progress, deletions.WaitsFor)
	}
	return deletions
}

// removedFrom describes the inventory that a set of stale objects was part of.
func (p planner) removedFrom(stale, set []*staleObject, was hold) Inventory {
	saved := p.Self.Status.Deletions
	size := len(InventoryOf(p.Self))
	from := Inventory{Size: size - countListed(stale), Emptied: len(stale) == size}
	listed := countListed(set)
	onlyRemembered := len(set) == 0 && saved != nil
	switch {
	case was != hold{}:
		from.Size = min(len(set)+was.kept, from.Size+listed)
	case listed > 0 || onlyRemembered:
		from.Size = max(saved.OutOf, len(set)) // the inventory has since gained what the run added
	default:
		return from
	}
	from.Emptied = from.Emptied || saved.Emptied
	return from
}

func countListed(objects []*staleObject) (count int) {
	for _, object := range objects {
		if object.listed {
			count++
		}
	}
	return count
}

func (p planner) judgeSet(set []*staleObject, from Inventory, peers Progress, awaited []string) {
	removals := make([]Removal, len(set))
	for i, object := range set {
		removals[i] = object.Removal
	}
	reasons := p.Policy.Judge(removals, from, slices.Collect(maps.Keys(p.Render.objects)))
	for i, object := range set {
		if reasons[i] == "" && !p.Policy.Off {
			reasons[i] = p.judgeRollback(object)
		}
		switch {
		case peers != Settled:
			object.awaitOwner(peers, awaited)
		case reasons[i] != "":
			object.setState(api.DeletionHeld, reasons[i])
			if !p.Run.Applied {
				object.Unchecked = true
				object.Kept = from.Size - len(set)
			}
		default:
			object.setState(api.DeletionDue, "")
		}
	}
}

// judgeFinalization is for a Kustomization that someone deleted on purpose, or whose parent's plan has judged all this.
// One that renders itself is the root of a repository, and takes everything with it, so that is held.
func (p planner) judgeFinalization(stale []*staleObject) {
	parent, _ := kubeobj.ParentOf(p.Self)
	isRoot := parent == keyOf(p.Self) && clusterOf(p.Self).IsLocal() && slices.Contains(InventoryOf(p.Self), idOf(p.Self))
	for _, object := range stale {
		switch {
		case object.State == api.DeletionMoving:
		case isRoot && !p.Policy.Off && object.ID != idOf(p.Self):
			object.setState(api.DeletionHeld, "the Kustomization renders itself; suspend it to let it go and keep the objects")
		default:
			object.setState(api.DeletionDue, "")
		}
	}
}

const takenOverReason = "the rollback would delete an object that the later runs took over, and did not create"

// judgeRollback says why a rollback stands in the way of a deletion, or returns "". A rollback may only undo what later runs created.
func (p planner) judgeRollback(object *staleObject) string {
	switch {
	case p.isRolledBack(object.ID):
		return "it is rolled back, so it may still own objects that have moved away"
	case !p.Run.Rollback:
	case !p.snapshot.CreatedSinceRollbackTarget(object.ID):
		return takenOverReason
	case kubeobj.ManagesObjects(object.ID.GroupKind):
		return "the rollback would delete what it manages too, and objects may have moved there"
	}
	return ""
}

func (p planner) isRolledBack(id ID) bool {
	if id.GroupKind != kustomizationKind() || !clusterOf(p.Self).IsLocal() {
		return false
	}
	child := p.snapshot.Kustomization(types.NamespacedName{Namespace: id.Namespace, Name: id.Name})
	return child != nil && child.Status.Rollback != nil
}
