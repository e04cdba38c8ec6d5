package prune

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Policy is the settings of the delete guard, which tells the deletions that a person should look at first from the ordinary ones.
type Policy struct {
	// Off holds nothing, as in Flux.
	Off bool
	// Share is the percentage of a large inventory that one run may delete.
	Share int
	// Large is the least size of such an inventory.
	Large int
}

// DefaultPolicy returns the guard's settings where no flag changes them.
func DefaultPolicy() Policy { return Policy{Share: 50, Large: 10} }

// Removal is an object that a run would delete.
type Removal struct {
	ID object.ObjMetadata
	// Takes is what a Kustomization, and each one below it, would delete in turn.
	Takes []Loss
	// Unseen marks a Kustomization of another cluster, or a Fleet that deletes its workloads.
	Unseen bool
	// PassesOn says that some of what it manages has other owners, and so is not in Takes.
	PassesOn bool
	// HasLeftovers marks a HelmRelease whose own deletions are still open.
	HasLeftovers bool
}

// isRenamed reports whether r is a Kustomization all of whose objects pass to others.
func (r Removal) isRenamed() bool {
	return !r.HasLeftovers && len(r.Takes) > 0 && r.Takes[0].OutOf > 0 && len(r.Takes[0].IDs) == 0
}

// Loss is the part of one Kustomization's inventory that would be deleted.
type Loss struct {
	// Owner is its namespace/name.
	Owner string
	IDs   []object.ObjMetadata
	OutOf int
}

// Inventory is what objects are removed from.
type Inventory struct {
	Size int
	// Emptied says that all its objects are deleted or move. It then counts as large.
	Emptied bool
}

// Judge returns, for each removal from an inventory, why it is held, or "". The run renders those of rendered.
func (p Policy) Judge(removals []Removal, from Inventory, rendered []object.ObjMetadata) []string {
	reasons := make([]string, len(removals))
	if p.Off {
		return reasons
	}
	successors := map[object.ObjMetadata]bool{}
	for _, id := range rendered {
		if stem, generated := withoutHash(id); generated {
			successors[stem] = true
		}
	}
	var counted []int
	taken := 0
	below := 0
	for i, removal := range removals {
		stem, generated := withoutHash(removal.ID)
		hasSuccessor := generated && successors[stem]
		if hasSuccessor || removal.isRenamed() {
			from.Emptied = false
			continue
		}
		counted = append(counted, i)
		for _, loss := range removal.Takes {
			taken += len(loss.IDs)
			below += loss.OutOf
		}
	}
	if from.Size == 1 && len(rendered) > 0 {
		from.Size++ // to rename a sole object is no worse than to rename one of two
	}
	bulk := cmp.Or(p.tooMany(len(counted), from, "the inventory"),
		p.tooMany(len(counted)+taken, Inventory{Size: from.Size + below}, "the inventory and those below it"))
	for _, i := range counted {
		reasons[i] = cmp.Or(bulk, p.judgeOne(removals[i]))
	}
	return reasons
}

const leftoversReason = "it would abandon the leftovers of a HelmRelease, whose deletions are still open"

func (p Policy) judgeOne(removal Removal) string {
	if kubeobj.HoldsData(removal.ID.GroupKind) {
		return "it would delete a " + removal.ID.GroupKind.Kind
	}
	if removal.ID.GroupKind == changepolicy.GroupKind() {
		return "it would delete a ChangePolicy, and so release the changes that the policy holds"
	}
	if removal.Unseen {
		return "it would delete all that a " + removal.ID.GroupKind.Kind + " manages in other clusters"
	}
	if removal.HasLeftovers {
		return leftoversReason
	}
	for _, loss := range removal.Takes {
		if reason := p.tooMany(len(loss.IDs), Inventory{Size: loss.OutOf, Emptied: true}, "the inventory of "+loss.Owner); reason != "" {
			return reason
		}
		if i := slices.IndexFunc(loss.IDs, isNeverRoutine); i >= 0 {
			return fmt.Sprintf("it would delete a %s that %s manages", loss.IDs[i].GroupKind.Kind, loss.Owner)
		}
	}
	return ""
}

// isNeverRoutine reports whether the deletion of an object is held even if it goes with its owner.
func isNeverRoutine(id ID) bool {
	return kubeobj.HoldsData(id.GroupKind) || id.GroupKind == changepolicy.GroupKind()
}

func (p Policy) tooMany(deleted int, from Inventory, name string) string {
	isLarge := from.Emptied || from.Size >= p.Large
	switch {
	case deleted == 0:
	case deleted >= from.Size:
		return "it would delete all of " + name
	case isLarge && deleted*100 > from.Size*p.Share:
		return fmt.Sprintf("it would delete %d of the %d objects of %s, more than %d%%", deleted, from.Size, name, p.Share)
	}
	return ""
}

// hashSuffix is what kustomize's generators append to a name, in their alphabet.
var hashSuffix = regexp.MustCompile(`-[2456789bcdfghkmt]{10}$`)

// withoutHash returns what the versions of one generated ConfigMap or Secret have
// in common. To replace one version with the next is an edit, not a loss.
func withoutHash(id object.ObjMetadata) (stem object.ObjMetadata, generated bool) {
	stem = id
	stem.Name = hashSuffix.ReplaceAllString(id.Name, "")
	hasGenerator := id.GroupKind == schema.GroupKind{Kind: "ConfigMap"} || id.GroupKind == schema.GroupKind{Kind: "Secret"}
	return stem, hasGenerator && stem != id
}
