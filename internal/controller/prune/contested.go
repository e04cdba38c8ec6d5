package prune

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Contested has, for each object of a render that others render too, those other Kustomizations: the rivals.
type Contested map[ID][]*api.Kustomization

func (p planner) contested() Contested {
	contested := Contested{}
	cluster := clusterOf(p.Self)
	for id := range p.Render.objects {
		for _, other := range p.claimants(Claim{Cluster: cluster, ID: id}) {
			if p.wouldFight(other, id) {
				contested[id] = append(contested[id], other.object)
			}
		}
	}
	return contested
}

// wouldFight is false if either never overwrites the object, or if the other is suspended, or about to be pruned and not rolled back.
func (p planner) wouldFight(other peer, id ID) bool {
	k := other.object
	otherIsPassive := other.render != nil && other.render.passive[id]
	if otherIsPassive || p.Render.passive[id] || k.Spec.Suspend {
		return false
	}
	if ownerLabelsOf(k) == ownerLabelsOf(p.Self) { // as the members of a cluster's old and new name have
		return false
	}
	if k.Status.Rollback != nil { // else a rename would bring the rejected render back
		return true
	}
	parentName, _ := kubeobj.ParentOf(k)
	parent := p.snapshot.Kustomization(parentName)
	return parent == nil || !isDroppedBy(parent, k)
}

// anyRendering reports whether a rival may yet turn out to have given its object up.
func (p planner) anyRendering(contested Contested) bool {
	asked := map[types.NamespacedName]bool{}
	for _, rivals := range contested {
		for _, k := range rivals {
			if asked[keyOf(k)] || !ShareSource(k, p.Self) || !p.snapshot.InScope(k) {
				continue
			}
			asked[keyOf(k)] = true
			if !p.isCurrent(k, p.snapshot.LastRender(k)) && p.renderProgress(k) == Rendering {
				return true
			}
		}
	}
	return false
}

func ownerLabelsOf(k *api.Kustomization) string { return k.Namespace + "/" + k.Spec.OwnerName(k.Name) }

// ByObject returns the rivals by inventory id, each named as in its owner labels.
func (c Contested) ByObject() map[string][]string {
	names := map[string][]string{}
	for id, rivals := range c {
		for _, k := range rivals {
			names[id.String()] = append(names[id.String()], ownerLabelsOf(k))
		}
		slices.Sort(names[id.String()])
	}
	return names
}

// ByRival returns the names of the contested objects, by the namespace/name of each rival.
func (c Contested) ByRival() map[string][]string {
	objects := map[string][]string{}
	for id, rivals := range c {
		for _, k := range rivals {
			objects[keyOf(k).String()] = append(objects[keyOf(k).String()], nameOf(id))
		}
	}
	for _, names := range objects {
		slices.Sort(names)
	}
	return objects
}
