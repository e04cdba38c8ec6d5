package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// byNeighbour indexes Kustomizations by the others whose changes they must hear of.
const byNeighbour = "neighbour"

// rivals has, for each object of the newest render, the other Kustomizations that render it too.
type rivals map[object.ObjMetadata][]*api.Kustomization

// findRivals leaves out those that will not fight: the passive, the suspended, and those about to be pruned.
func (p *pass) findRivals(ctx context.Context) (rivals, error) {
	found := rivals{}
	for id := range p.rendered.ids {
		others, err := p.claimants(ctx, clusterOf(p.object), id)
		if err != nil {
			return nil, err
		}
		for _, other := range others {
			name, _ := ParentOf(other.Kustomization)
			parent := &api.Kustomization{}
			leaving := p.client.Get(ctx, name, parent) == nil && isDroppedBy(parent, other.Kustomization)
			if !leaving && !isTwin(other.Kustomization, p.object) && !other.Spec.Suspend && !other.passive[id] && !p.rendered.passive[id] {
				found[id] = append(found[id], other.Kustomization)
			}
		}
	}
	return found, nil
}

// isTwin reports whether owner labels cannot tell two Kustomizations apart, as
// the members of a cluster's old and new name.
func isTwin(a, b *api.Kustomization) bool {
	return a.Namespace == b.Namespace && a.Spec.OwnerName(a.Name) == b.Spec.OwnerName(b.Name)
}

// byID names the rivals as their owner labels do.
func (r rivals) byID() map[string][]string {
	names := map[string][]string{}
	for id, others := range r {
		for _, other := range others {
			names[id.String()] = append(names[id.String()], other.Namespace+"/"+other.Spec.OwnerName(other.Name))
		}
		slices.Sort(names[id.String()])
	}
	return names
}

// rivalIsRendering reports whether a rival may yet turn out to have given its object up.
func (p *pass) rivalIsRendering(ctx context.Context, found rivals) (bool, error) {
	asked := map[string]bool{}
	for _, others := range found {
		for _, other := range others {
			if asked[namespacedName(other)] || !shareSource(other, p.object) || !p.scope.selects(other) {
				continue
			}
			asked[namespacedName(other)] = true
			last, err := p.outlineOf(ctx, other)
			if err != nil {
				return false, err
			}
			if !p.isCurrent(other, last) {
				if state, err := p.renderProgress(ctx, other); state == rendering || err != nil {
					return true, err
				}
			}
		}
	}
	return false, nil
}

// showRivals replaces the warnings about objects that others render too.
func (p *pass) showRivals(ctx context.Context, found rivals) {
	shared := map[string][]string{}
	for id, others := range found {
		for _, other := range others {
			shared[namespacedName(other)] = append(shared[namespacedName(other)], nameOf(id))
		}
	}
	status := &p.object.Status
	status.Rivals = slices.Sorted(maps.Keys(shared))
	status.Warnings = slices.DeleteFunc(status.Warnings, func(warning api.Warning) bool { return warning.Code == string(stages.ObjectContested) })
	if len(shared) == 0 {
		return
	}
	var sentences []string
	for _, name := range status.Rivals {
		sentences = append(sentences, fmt.Sprintf("%s also renders %s", name, strings.Join(slices.Sorted(slices.Values(shared[name])), ", ")))
	}
	status.Warnings = slices.Insert(status.Warnings, 0, api.Warning{
		Code:    string(stages.ObjectContested),
		Message: clip(p.run.redact(ctx, strings.Join(sentences, "; "))),
		Fix:     "render each object once; until then, only the Kustomization in its labels applies it",
	})
	if len(status.Warnings) > maxWarnings {
		status.Warnings, status.MoreWarnings = status.Warnings[:maxWarnings], status.MoreWarnings+1
	}
}

// mayTakeOver reports whether the run left an object to a Kustomization that no longer wants it.
func (p *pass) mayTakeOver(ctx context.Context, found rivals) (bool, error) {
	applied, _, err := payload(ctx, p.run, stages.AppliedSlot)
	names := found.byID()
	for id, owner := range applied.Yielded {
		if !slices.Contains(names[id], owner) {
			return true, nil
		}
	}
	return false, err
}

// neighboursOf lists the Kustomizations that k's status names.
func neighboursOf(k *api.Kustomization) (keys []client.ObjectKey) {
	names := slices.Clone(k.Status.Rivals)
	if deletions := k.Status.Deletions; deletions != nil {
		names = append(names, deletions.WaitsFor...)
		for _, group := range deletions.In(api.DeletionMoving) {
			names = append(names, group.To)
		}
	}
	for _, text := range names {
		keys = append(keys, parseName(text))
	}
	return keys
}

// neighbours finds those that name a Kustomization, and those that it names.
func (c *kustomizations) neighbours(ctx context.Context, changed client.Object) []reconcile.Request {
	requests := c.referrers(byNeighbour)(ctx, changed)
	k, _ := changed.(*api.Kustomization)
	for _, name := range neighboursOf(k) {
		requests = append(requests, reconcile.Request{NamespacedName: name})
	}
	return requests
}
