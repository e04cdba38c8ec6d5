package prune

import (
	"cmp"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// claimants returns the other Kustomizations that manage an object, and whose last render has it, as far as is known.
func (p planner) claimants(claim Claim) (found []peer) {
	clusters := []target.ClusterRef{claim.Cluster}
	if claim.Cluster == clusterOf(p.Self) {
		clusters = namesOfCluster(p.Self)
	}
	var all []*api.Kustomization
	for _, cluster := range clusters {
		all = append(all, p.snapshot.Claimants(Claim{Cluster: cluster, ID: claim.ID})...)
	}
	for _, k := range all {
		isFound := slices.ContainsFunc(found, func(other peer) bool { return other.object.UID == k.UID })
		if k.UID == p.Self.UID || isDeleted(k) || isFound {
			continue
		}
		if p.isDoubtful(k, claim.ID) && p.hasNoRight(k, claim.ID) {
			continue
		}
		if render := p.snapshot.LastRender(k); render == nil || render.objects[claim.ID] {
			found = append(found, peer{object: k, render: render})
		}
	}
	return found
}

// isDoubtful reports whether it proves nothing that k's inventory has an object. An inventory gains an object before the API
// server has seen it. So a tenant can list any object, and one that is listed with no namespace may only lack its namespace.
func (p planner) isDoubtful(k *api.Kustomization, id ID) bool {
	return p.isOtherTenant(k) || p.Render.hasOnlyInNamespace(id)
}

// hasNoRight reports whether k may not write an object, and nothing shows that it once could.
func (p planner) hasNoRight(k *api.Kustomization, id ID) bool {
	return !p.isMovingTo(keyOf(k).String(), id) && p.snapshot.CannotApply(k, id) && !p.snapshot.HadRight(k, id)
}

// isMovingTo reports whether an earlier plan has found that owner for an object. A move that has begun outlasts the owner's right.
func (p planner) isMovingTo(owner string, id ID) bool {
	fate, _ := p.Self.Status.Deletions.Fates().Of(nameOf(id))
	return fate.State == api.DeletionMoving && fate.To == owner
}

func (p planner) isOtherTenant(k *api.Kustomization) bool {
	return k.Namespace != p.Self.Namespace && p.snapshot.Impersonates(k)
}

// newOwner returns a Kustomization that renders the object and is not going away, or nil.
func (p planner) newOwner(peers *peerState, claim Claim, going map[types.NamespacedName]bool) *api.Kustomization {
	candidates := p.claimants(claim)
	for _, other := range peers.rendered {
		if other.render.objects[claim.ID] && p.actsOn(other.object, claim.Cluster) {
			candidates = append(candidates, other)
		}
	}
	candidates = slices.DeleteFunc(candidates, func(other peer) bool { return going[keyOf(other.object)] })
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(a, b peer) int { return cmp.Compare(keyOf(a.object).String(), keyOf(b.object).String()) }).object
}

// actsOn reports whether k applies to the cluster. Two kubeconfigs, or a kubeconfig and none, may lead to the same one.
func (p planner) actsOn(k *api.Kustomization, cluster target.ClusterRef) bool {
	if clusterOf(k) == cluster {
		return true
	}
	return cluster == clusterOf(p.Self) && p.snapshot.SameCluster(k, p.Self)
}

// handOvers finds the moving objects whose owner labels this Kustomization must rewrite. The new owner never
// writes to an object that is marked IfNotPresent, and may fail before it writes to one whose owner is being deleted.
func (p planner) handOvers(peers *peerState, stale []*staleObject) map[string]string {
	labels := map[string]string{}
	for _, object := range stale {
		if object.State != api.DeletionMoving {
			continue
		}
		namespace, name, _ := strings.Cut(object.To, "/")
		owner := peers.all[types.NamespacedName{Namespace: namespace, Name: name}]
		if owner == nil || !slices.Contains(InventoryOf(owner), object.ID) {
			continue
		}
		render := p.snapshot.LastRender(owner)
		isPassive := render != nil && render.passive[object.ID]
		// A tenant with no right to the object could never prune it.
		if isDeleted(p.Self) || (isPassive && !p.snapshot.CannotApply(owner, object.ID)) {
			labels[object.ID.String()] = ownerLabelsOf(owner)
		}
	}
	return labels
}

// addGoing adds a Kustomization that would be deleted to going, and the descendants that would be deleted with it.
func (p planner) addGoing(peers *peerState, claim Claim, going map[types.NamespacedName]bool) {
	name := types.NamespacedName{Namespace: claim.ID.Namespace, Name: claim.ID.Name}
	child := peers.all[name]
	if !claim.Cluster.IsLocal() || child == nil || going[name] {
		return
	}
	going[name] = true
	if !DeletesObjects(child) {
		return
	}
	for _, id := range InventoryOf(child) {
		below := Claim{Cluster: clusterOf(child), ID: id}
		if id.GroupKind == kustomizationKind() && p.newOwner(peers, below, going) == nil {
			p.addGoing(peers, below, going)
		}
	}
}

// takeover is an object that passes from a Kustomization that would be deleted to another.
type takeover struct {
	owner *api.Kustomization
	id    ID
}

// removal works out all that would be deleted with an object, and what would pass to others.
// Going has the Kustomizations that would be deleted, and counted gains each once its objects are listed.
func (p planner) removal(peers *peerState, claim Claim, going, counted map[types.NamespacedName]bool) (Removal, []takeover) {
	removal := Removal{ID: claim.ID}
	name := types.NamespacedName{Namespace: claim.ID.Namespace, Name: claim.ID.Name}
	isFleet := claim.ID.GroupKind == fleetv1.GroupVersion().WithKind(fleetv1.Kind).GroupKind()
	switch {
	case claim.ID.GroupKind == helmReleaseKind():
		return p.releaseRemoval(peers, claim, going, counted)
	case !isFleet && claim.ID.GroupKind != kustomizationKind():
		return removal, nil
	case !claim.Cluster.IsLocal():
		removal.Unseen = true
		return removal, nil
	case isFleet:
		removal.Unseen = slices.ContainsFunc(p.snapshot.FleetMembers(name), DeletesObjects)
		return removal, nil
	}
	child := peers.all[name]
	if child == nil || counted[name] || !DeletesObjects(child) {
		return removal, nil
	}
	counted[name] = true
	inventory := InventoryOf(child)
	loss := Loss{Owner: name.String(), OutOf: len(inventory)}
	var takeovers []takeover
	for _, id := range inventory {
		managed := Claim{Cluster: clusterOf(child), ID: id}
		if owner := p.newOwner(peers, managed, going); owner != nil {
			takeovers = append(takeovers, takeover{owner: owner, id: id})
			removal.PassesOn = true
			continue
		}
		if p.snapshot.InScope(child) && p.passesToRelease(peers, managed, going, nil) {
			removal.PassesOn = true
			continue
		}
		below, more := p.removal(peers, managed, going, counted)
		takeovers = append(takeovers, more...)
		loss.IDs = append(loss.IDs, id)
		removal.Takes = append(removal.Takes, below.Takes...)
		removal.Unseen = removal.Unseen || below.Unseen
	}
	removal.Takes = slices.Insert(removal.Takes, 0, loss)
	return removal, takeovers
}

// awaitTakeover keeps a child until the new owner of one of its objects has applied that object.
// In between, no inventory would have the object, and a commit that drops it would orphan it.
func (p planner) awaitTakeover(peers *peerState, pending takeover) {
	owner := pending.owner
	switch {
	case p.hasTaken(owner, pending.id):
	case isHalted(owner):
		p.await(peers, owner, Stuck, true)
	default:
		p.await(peers, owner, Applying, true)
	}
}

// hasTaken reports whether a Kustomization has applied an object, and so will prune it when the time comes.
func (p planner) hasTaken(owner *api.Kustomization, id ID) bool {
	entry := id.String()
	listed := owner.Status.Inventory != nil &&
		slices.ContainsFunc(owner.Status.Inventory.Entries, func(other kustomizev1.ResourceRef) bool { return other.ID == entry })
	return listed && (apimeta.IsStatusConditionTrue(owner.Status.Conditions, meta.ReadyCondition) || p.snapshot.HasApplied(owner))
}
