package overview

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/view"
)

// Summarize sorts an overview's owners and sources, and sets its summary. It must have only what its reader may see.
func Summarize(o *view.Overview) {
	slices.SortFunc(o.Owners, byName)
	slices.SortFunc(o.Sources, byName)
	all := slices.Concat(o.Owners, o.Sources)
	causes := newCauses(all)
	blocks := map[bus.Key][]bus.Key{}
	isRoot := map[bus.Key]bool{}
	for _, owner := range all {
		roots := causes.rootsOf(owner)
		isRoot[owner.Key] = len(roots) == 0
		for _, root := range roots {
			blocks[root] = append(blocks[root], owner.Key)
		}
	}
	var summary view.Attention
	for i, owner := range all {
		var list *[]view.Item
		next := commandForFailure(owner)
		switch {
		case owner.State == view.Suspended || owner.Reason == string(fleet.Paused):
			list = &summary.Suspended
			next = commandToResume(owner)
		case !isRoot[owner.Key]:
		case owner.State == view.Failed && i >= len(o.Owners):
			list = &summary.Sources
		case owner.State == view.Failed || waitsInVain(owner):
			list = &summary.Failures
		case owner.State == view.Waiting && owner.Held == 0 && owner.Reason != api.ChangeHeldReason:
			list = &summary.Waiting
			next = commandForWait(owner)
		}
		blocked := blocks[owner.Key]
		if list != nil {
			*list = append(*list, view.Item{Key: owner.Key, Blocks: blocked, Next: next})
			blocked = nil
		}
		if owner.Change != nil {
			summary.Changes = append(summary.Changes, view.Item{Key: owner.Key, Blocks: blocked, Next: commandForChange(owner)})
			blocked = nil
		}
		if owner.Held > 0 {
			summary.Held = append(summary.Held, view.Item{Key: owner.Key, Blocks: blocked, Next: commandToApprove(owner)})
		}
		isWithFleet := owner.Parent.Kind == fleet.Kind && causes.byName[nameOf(owner.Parent)].RolledBack
		if owner.RolledBack && !isWithFleet {
			summary.Rollbacks = append(summary.Rollbacks, view.Item{Key: owner.Key, Next: commandToRelease(owner)})
		}
	}
	slices.SortFunc(o.Policies, byName)
	for _, policy := range o.Policies {
		if policy.State == view.Failed || len(policy.Warnings) > 0 {
			summary.Policies = append(summary.Policies, view.Item{Key: policy.Key})
		}
	}
	slices.SortStableFunc(summary.Failures, func(a, b view.Item) int { return len(b.Blocks) - len(a.Blocks) })
	o.Summary = summary
}

func byName(a, b view.Owner) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Cluster, b.Cluster))
}

// waitsInVain reports whether only an edit can end a wait for a dependency.
func waitsInVain(owner view.Owner) bool {
	says := func(text string) bool { return strings.Contains(owner.Message, text) }
	isHopeless := slices.ContainsFunc([]string{"' not found", "dependsOn forms a cycle", "which does not exist", "which does not select this cluster"}, says)
	return owner.Reason == meta.DependencyNotReadyReason && isHopeless
}

// Narrow leaves in an overview only the owners and sources that pass, those that they wait for, and their failing sources. It reports whether any has passed.
func Narrow(o *view.Overview, passes func(bus.Key) bool) bool {
	all := slices.Concat(o.Owners, o.Sources, o.Policies)
	causes := newCauses(all)
	kept := map[bus.Key]bool{}
	queue := slices.DeleteFunc(all, func(owner view.Owner) bool { return !passes(owner.Key) })
	for ; len(queue) > 0; queue = queue[1:] {
		if !kept[queue[0].Key] {
			kept[queue[0].Key] = true
			queue = append(queue, causes.blockersOf(queue[0])...)
			if source := causes.byName[nameOf(queue[0].Source)]; source.State == view.Failed {
				queue = append(queue, source)
			}
		}
	}
	isLeftOut := func(owner view.Owner) bool { return !kept[owner.Key] }
	o.Owners = slices.DeleteFunc(o.Owners, isLeftOut)
	o.Sources = slices.DeleteFunc(o.Sources, isLeftOut)
	o.Policies = slices.DeleteFunc(o.Policies, isLeftOut)
	return len(kept) > 0
}
