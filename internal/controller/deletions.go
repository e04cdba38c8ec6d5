package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/fluxcd/cli-utils/pkg/object"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/guard"
)

// maxTakes bounds what one group of the status lists of other inventories.
const maxTakes = 200

// departure is an object of the inventory that is no longer rendered.
type departure struct {
	guard.Removal
	api.DeletionFate
	// known says that the status listed it already.
	known bool
	// reopened is the hold that it has come out of, to be judged again.
	reopened hold
}

// hold tells apart the sets that were held at different gates.
type hold struct {
	reason string
	kept   int
}

func (d *departure) become(state api.DeletionState, reason string) {
	d.DeletionFate = api.DeletionFate{State: state, Reason: reason, Cause: d.Cause, Run: d.Run}
}

func (d *departure) takes() (names []string) {
	for _, loss := range d.Takes {
		for _, id := range loss.IDs {
			names = append(names, nameOf(id))
		}
	}
	slices.Sort(names)
	return names
}

// verdict is the fate of all of a run's departures.
type verdict struct {
	departures []*departure
	from       guard.Inventory
	// awaited and progress are the census's, if a departure depends on them.
	awaited  []string
	progress progress
}

// judgeDeletions decides the fate of each object that the inventory has and the render lacks.
// What was held or approved stays so: on its own, the remainder would look harmless.
func (p *pass) judgeDeletions(ctx context.Context) (verdict, error) {
	if !p.object.Spec.Prune && !p.deleting() {
		return verdict{}, nil
	}
	inventory, saved := inventoryOf(p.object), p.object.Status.Deletions.Fates()
	var v verdict
	for _, id := range inventory {
		if !p.rendered.ids[id] {
			fate, known := saved[nameOf(id)]
			v.departures = append(v.departures, &departure{Removal: guard.Removal{ID: id}, DeletionFate: fate, known: known})
		}
	}
	if len(v.departures) == 0 {
		return v, nil
	}
	v.reopen(saved, inventory, p.run.hasWritten())
	neighbours, err := p.takeCensus(ctx)
	if err != nil {
		return v, err
	}
	open, err := neighbours.sortOut(ctx, v.departures)
	if err != nil {
		return v, err
	}
	if p.deleting() { // on purpose, or by a parent that has judged all this
		for _, d := range v.departures {
			if d.State != api.DeletionMoving {
				d.become(api.DeletionDue, "")
			}
		}
		return v, nil
	}
	p.judgeOpen(&v, open, neighbours, len(inventory))
	p.addCauses(ctx, v.departures)
	v.approve(strings.FieldsFunc(p.object.Annotations[api.ApproveAnnotation], func(r rune) bool { return r == ',' || unicode.IsSpace(r) }))
	return v, nil
}

// judgeOpen judges each reopened set on its own: together with what later commits
// have dropped, a row of ordinary prunes would look like a single large one.
func (p *pass) judgeOpen(v *verdict, open []*departure, neighbours *census, inventorySize int) {
	before, unlisted := p.object.Status.Deletions, inventorySize-countKnown(v.departures)
	outOf := func(set []*departure, was hold) guard.Inventory {
		from, known := guard.Inventory{Size: unlisted, Emptied: len(v.departures) == inventorySize}, countKnown(set)
		switch {
		case was != hold{}:
			from.Size = min(len(set)+was.kept, unlisted+known)
		case known > 0 || len(set) == 0 && before != nil:
			from.Size = max(before.OutOf, len(set)) // the inventory has since gained what was added
		default:
			return from
		}
		from.Emptied = from.Emptied || before.Emptied
		return from
	}
	sets, tightest := map[hold][]*departure{}, hold{}
	for _, d := range open {
		sets[d.reopened] = append(sets[d.reopened], d)
		if d.reopened != (hold{}) && (tightest == hold{} || d.reopened.kept < tightest.kept) {
			tightest = d.reopened
		}
	}
	if v.from = outOf(open, tightest); len(open) > 0 {
		v.awaited, v.progress = slices.Compact(slices.Sorted(slices.Values(neighbours.awaited))), neighbours.progress
	}
	for was, set := range sets {
		p.decide(set, outOf(set, was), *v)
	}
}

// reopen has the unchecked departures judged again, if an apply has dropped others of them
// from the inventory: those never existed, and had swelled the set. A new commit may
// leave no pass between that apply and the next gate, so this happens at either.
func (v verdict) reopen(saved map[string]api.DeletionFate, inventory []object.ObjMetadata, applied bool) {
	absent := 0
	for _, fate := range saved {
		if fate.Unchecked {
			absent++
		}
	}
	for _, id := range inventory {
		if saved[nameOf(id)].Unchecked {
			absent--
		}
	}
	for _, d := range v.departures {
		switch {
		case d.Unchecked && absent > 0:
			d.reopened = hold{d.Reason, d.Kept}
			d.become(api.DeletionWaiting, "")
		case d.Unchecked && applied:
			d.become(d.State, d.Reason)
		}
	}
}

func countKnown(departures []*departure) (count int) {
	for _, d := range departures {
		if d.known {
			count++
		}
	}
	return count
}

// sortOut marks the departures that another Kustomization renders, and returns those that are yet to be judged.
func (c *census) sortOut(ctx context.Context, departures []*departure) (open []*departure, err error) {
	cluster, going := clusterOf(c.object), map[string]bool{namespacedName(c.object): true}
	for _, d := range departures {
		heir, err := c.heir(ctx, cluster, d.ID, going)
		if err != nil {
			return nil, err
		}
		if heir != "" {
			d.State, d.Reason, d.To = api.DeletionMoving, heir+" renders it now", heir
			continue
		}
		if d.Removal, err = c.removal(ctx, cluster, d.ID, going); err != nil {
			return nil, err
		}
		if d.State != api.DeletionDue && (d.State != api.DeletionHeld || c.options.Guard.Off) {
			open = append(open, d)
		}
	}
	return open, nil
}

func (p *pass) decide(open []*departure, from guard.Inventory, v verdict) {
	removals := make([]guard.Removal, len(open))
	for i, d := range open {
		removals[i] = d.Removal
	}
	rendered := slices.Collect(maps.Keys(p.rendered.ids))
	for i, reason := range p.options.Guard.Judge(removals, from, rendered) {
		switch {
		case v.progress > stuck:
			open[i].become(api.DeletionWaiting, "it may have moved to a Kustomization that is about to take it")
		case v.progress == stuck:
			open[i].become(api.DeletionUndecided, clip("it may have moved to a Kustomization that cannot take it yet: "+strings.Join(v.awaited, ", ")))
		case reason != "":
			open[i].become(api.DeletionHeld, reason)
			if !p.run.hasWritten() {
				open[i].Unchecked, open[i].Kept = true, from.Size-len(open)
			}
		default:
			open[i].become(api.DeletionDue, "")
		}
	}
}

func (v verdict) approve(approvals []string) {
	all := slices.Contains(approvals, v.approval())
	for _, d := range v.departures {
		if d.State.NeedsApproval() && (all || slices.Contains(approvals, nameOf(d.ID))) {
			d.become(api.DeletionDue, "approved")
		}
	}
}

// approval is a digest of what is held, and since which run, so that it releases no other set, now or later.
func (v verdict) approval() string {
	var lines []string
	for _, d := range v.departures {
		if d.State.NeedsApproval() {
			lines = append(lines, fmt.Sprintln(d.ID, d.Run, d.takes()))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	return hex.EncodeToString(sum[:8])
}

// due returns the inventory ids of what may be deleted now.
func (v verdict) due() (ids []string) {
	for _, d := range v.departures {
		if d.State == api.DeletionDue {
			ids = append(ids, d.ID.String())
		}
	}
	return ids
}

// status is nil for an ordinary prune, which needs no memory.
func (v verdict) status() *api.Deletions {
	if !slices.ContainsFunc(v.departures, func(d *departure) bool { return d.known || d.State != api.DeletionDue || d.Reason != "" }) {
		return nil
	}
	deletions := &api.Deletions{Approval: v.approval(), OutOf: v.from.Size, Emptied: v.from.Emptied, WaitsFor: v.awaited}
	for _, d := range v.departures {
		i := slices.IndexFunc(deletions.Groups, func(group api.DeletionGroup) bool { return group.DeletionFate == d.DeletionFate })
		if i < 0 {
			i, deletions.Groups = len(deletions.Groups), append(deletions.Groups, api.DeletionGroup{DeletionFate: d.DeletionFate})
		}
		group, takes := &deletions.Groups[i], d.takes()
		fits := min(len(takes), maxTakes-len(group.Takes))
		group.Objects, group.Takes = append(group.Objects, nameOf(d.ID)), append(group.Takes, takes[:fits]...)
		group.MoreTakes += len(takes) - fits
	}
	for _, group := range deletions.Groups {
		slices.Sort(group.Objects)
	}
	slices.SortFunc(deletions.Groups, func(a, b api.DeletionGroup) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(a.Objects[0], b.Objects[0]))
	})
	return deletions
}
