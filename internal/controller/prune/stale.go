package prune

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// maxTakes bounds what one group of the status lists of other inventories.
const maxTakes = 200

// staleObject is an object of the inventory that is no longer rendered.
type staleObject struct {
	Removal
	api.DeletionFate
	// listed says that the status has it already.
	listed bool
	// reopened is the hold that it has come out of, to be judged again.
	reopened hold
}

// hold tells apart the sets of objects that were held at different gates.
type hold struct {
	reason string
	kept   int
}

func (o *staleObject) setState(state api.DeletionState, reason string) {
	o.DeletionFate = api.DeletionFate{State: state, Reason: reason, Cause: o.Cause, Run: o.Run, Replace: o.Replace, Render: o.Render}
}

// awaitOwner is for an object that may have moved to one of the peers, which have not settled.
func (o *staleObject) awaitOwner(peers Progress, awaited []string) {
	moved := "it may have moved to a Kustomization"
	if slices.ContainsFunc(awaited, IsRelease) {
		moved += " or HelmRelease"
	}
	if peers.IsUnderWay() {
		o.setState(api.DeletionWaiting, moved+" that is about to take it")
		return
	}
	o.setState(api.DeletionUndecided, phrase.Clip(moved+" that cannot take it yet: "+listAwaited(awaited), maxText))
}

func listAwaited(awaited []string) string {
	names := slices.Clone(awaited)
	for i, name := range names {
		if IsChart(name) {
			names[i] += " (edited, but not packaged with a new version: give the chart one)"
		}
	}
	return strings.Join(names, ", ")
}

// hintAtOwners adds to the reason of a hold who may yet take the object, since an approval would then destroy it for nothing.
func (o *staleObject) hintAtOwners(awaited []string) {
	const hint = "; it may have moved to "
	if o.State != api.DeletionHeld || o.Replace {
		return
	}
	o.Reason, _, _ = strings.Cut(o.Reason, hint)
	if len(awaited) > 0 {
		o.Reason = phrase.Clip(o.Reason+hint+listAwaited(awaited)+", which cannot take it yet", maxText)
	}
}

// needsRemembering is false for an object that is pruned at once, with no approval.
func (o *staleObject) needsRemembering() bool {
	return o.listed || o.State != api.DeletionDue || o.Reason != ""
}

// mayBeDeleted is false for an object that has found a new owner, or that waits for a person whatever the peers do.
func (o *staleObject) mayBeDeleted() bool {
	return o.State != api.DeletionMoving && o.State != api.DeletionHeld
}

// takes names the objects that would be deleted with o.
func (o *staleObject) takes() (names []string) {
	for _, loss := range o.Takes {
		for _, id := range loss.IDs {
			names = append(names, nameOf(id))
		}
	}
	slices.Sort(names)
	return names
}

// takesMoreThan reports whether o would now take an object along that was not listed when it became due,
// as a child does that has been resumed since.
func (o *staleObject) takesMoreThan(saved *api.Deletions) bool {
	unlisted := o.takes()
	unnamed := 0
	for _, group := range saved.In(api.DeletionDue) {
		if group.DeletionFate != o.DeletionFate {
			continue
		}
		unlisted = slices.DeleteFunc(unlisted, func(name string) bool { return slices.Contains(group.Takes, name) })
		unnamed = group.MoreTakes
		for _, name := range group.Takes {
			if strings.Contains(name, redact.Mask) {
				unnamed++
			}
		}
	}
	return len(unlisted) > unnamed
}

// staleObjects returns each with the state that the status remembers for it.
func (p planner) staleObjects() (stale []*staleObject) {
	if !p.Self.Spec.Prune && !isDeleted(p.Self) {
		return nil
	}
	saved := p.Self.Status.Deletions.Fates()
	inventory := InventoryOf(p.Self)
	// An inventory also lists what a failed apply never created. If an apply has since dropped such
	// objects, they had made a held set look larger than it is, and the rest of the set is judged again.
	reopen := lostUnchecked(saved, inventory)
	for _, id := range inventory {
		if p.Render.objects[id] {
			continue
		}
		object := &staleObject{Removal: Removal{ID: id}}
		if fate, listed := saved.Of(nameOf(id)); listed && !fate.Replace {
			object.DeletionFate = fate
			object.listed = true
		}
		switch {
		case object.Unchecked && reopen:
			object.reopened = hold{reason: object.Reason, kept: object.Kept}
			object.setState(api.DeletionWaiting, "")
		case object.Unchecked && p.Run.Applied:
			object.setState(object.State, object.Reason) // it is checked now
		}
		stale = append(stale, object)
	}
	return stale
}

// replacements returns the objects that force would delete. Only an apply can tell, so the gate goes by the status.
func (p planner) replacements() (objects []*staleObject) {
	saved := p.Self.Status.Deletions.Fates()
	for _, id := range InventoryOf(p.Self) {
		fate, _ := saved.Of(nameOf(id))
		// An approved object may have been replaced already. Another render must not replace it again.
		if fate.State == api.DeletionDue && fate.Render != p.Run.Objects {
			fate = api.DeletionFate{}
		}
		pending := fate.Replace
		if p.Run.Applied {
			pending = slices.Contains(p.Run.NotReplaced, id.String())
		}
		if !pending || !p.Render.objects[id] {
			continue
		}
		object := &staleObject{Removal: Removal{ID: id}, DeletionFate: fate, listed: true}
		if !fate.Replace {
			object.listed = false
			object.DeletionFate = api.DeletionFate{State: api.DeletionHeld, Reason: "force would delete the " + id.GroupKind.Kind + ", to create it again", Replace: true}
		}
		object.Render = p.Run.Objects
		objects = append(objects, object)
	}
	return objects
}

// lostUnchecked reports whether the status lists an unchecked object that has left the inventory.
func lostUnchecked(saved api.Fates, inventory []ID) bool {
	missing := 0
	for _, fate := range saved {
		if fate.Unchecked {
			missing++
		}
	}
	for _, id := range inventory {
		if fate, _ := saved.Of(nameOf(id)); fate.Unchecked {
			missing--
		}
	}
	return missing > 0
}

// group lists the objects by their fate, for the status.
func group(stale []*staleObject) (groups []api.DeletionGroup) {
	for _, object := range stale {
		i := slices.IndexFunc(groups, func(group api.DeletionGroup) bool { return group.DeletionFate == object.DeletionFate })
		if i < 0 {
			i = len(groups)
			groups = append(groups, api.DeletionGroup{DeletionFate: object.DeletionFate})
		}
		takes := object.takes()
		fits := min(len(takes), maxTakes-len(groups[i].Takes))
		groups[i].Objects = append(groups[i].Objects, nameOf(object.ID))
		groups[i].Takes = append(groups[i].Takes, takes[:fits]...)
		groups[i].MoreTakes += len(takes) - fits
	}
	for _, group := range groups {
		slices.Sort(group.Objects)
	}
	slices.SortFunc(groups, func(a, b api.DeletionGroup) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Objects[0], b.Objects[0]))
	})
	return groups
}
