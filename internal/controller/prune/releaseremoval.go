package prune

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

func helmReleaseKind() schema.GroupKind {
	return helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind).GroupKind()
}

// releaseRemoval is [planner.removal] for a HelmRelease.
//
// A release is one application, so its removal counts as that of one object, unless the uninstall would delete
// something that is guarded in its own right.
func (p planner) releaseRemoval(peers *peerState, claim Claim, going, counted map[types.NamespacedName]bool) (Removal, []takeover) {
	removal := Removal{ID: claim.ID, Unseen: !claim.Cluster.IsLocal()}
	// No name of a Kustomization has a slash, so the two kinds can share counted.
	key := types.NamespacedName{Namespace: claim.ID.Namespace, Name: helmv2.HelmReleaseKind + "/" + claim.ID.Name}
	if removal.Unseen || counted[key] {
		return removal, nil
	}
	counted[key] = true
	release := p.snapshot.HelmRelease(types.NamespacedName{Namespace: claim.ID.Namespace, Name: claim.ID.Name})
	if release == nil || release.Spec.Suspend {
		return removal, nil
	}
	identity, installed := helmspec.InstalledIdentity(release)
	if !installed {
		return removal, nil
	}
	reconciled := p.snapshot.Reconciles(release)
	removal.HasLeftovers = reconciled && hasOpenLeftovers(release)
	cluster := clusterOfRelease(release)
	loss := Loss{Owner: nameOf(claim.ID), OutOf: 1}
	if reconciled { // helm-controller hands nothing over
		if takeovers, found := p.successor(peers, cluster, identity, going); found {
			removal.Takes = []Loss{loss}
			return removal, takeovers
		}
	}
	if release.Status.Inventory == nil { // an older helm-controller keeps none, so the release may hold anything
		loss.IDs = []ID{claim.ID}
		removal.Takes = []Loss{loss}
		return removal, nil
	}
	loss.OutOf = len(release.Status.Inventory.Entries)
	var takeovers []takeover
	guarded := false
	for _, id := range uninstalledWith(release, reconciled) {
		managed := Claim{Cluster: cluster, ID: id}
		if reconciled { // helm-controller's uninstall leaves nothing to others
			if more, passes := p.passesOn(peers, managed, going, release); passes {
				takeovers = append(takeovers, more...)
				removal.PassesOn = true
				continue
			}
		}
		loss.IDs = append(loss.IDs, id)
		below, more := p.removal(peers, managed, going, counted)
		takeovers = append(takeovers, more...)
		removal.Takes = append(removal.Takes, below.Takes...)
		removal.Unseen = removal.Unseen || below.Unseen
		guarded = guarded || isNeverRoutine(id)
	}
	if guarded || removal.Unseen || len(removal.Takes) > 0 {
		removal.Takes = slices.Insert(removal.Takes, 0, loss)
	}
	return removal, takeovers
}

// hasOpenLeftovers reports whether the deletion of a HelmRelease would leave objects with no owner.
func hasOpenLeftovers(release *api.HelmRelease) bool {
	plan := PlanUninstall(ReleaseRequest{Self: release})
	return len(plan.Delete) < len(plan.Leftovers)
}

// passesOn reports whether an object of a release that would be uninstalled has another owner.
func (p planner) passesOn(peers *peerState, claim Claim, going map[types.NamespacedName]bool, from *api.HelmRelease) (_ []takeover, passes bool) {
	if p.Render.objects[claim.ID] && claim.Cluster == clusterOf(p.Self) { // a run applies before it prunes
		return nil, true
	}
	if owner := p.newOwner(peers, claim, going); owner != nil {
		return []takeover{{owner: owner, id: claim.ID}}, true
	}
	return nil, p.passesToRelease(peers, claim, going, from)
}

// uninstalledWith returns what the deletion of a HelmRelease deletes. helm-controller does not maintain status.kept.
func uninstalledWith(release *api.HelmRelease, reconciled bool) []ID {
	var entries []string
	for _, entry := range cmp.Or(release.Status.Inventory, &helmv2.ResourceInventory{}).Entries {
		if !reconciled || !slices.Contains(release.Status.Kept, entry.ID) {
			entries = append(entries, entry.ID)
		}
	}
	return parseIDs(entries)
}

// successor looks for a rendered HelmRelease that asks for the release. One that is only in the cluster does not
// count, since it may be about to be pruned too. If a peer renders the successor, the peer must apply it first.
func (p planner) successor(peers *peerState, cluster target.ClusterRef, release helmspec.Identity, going map[types.NamespacedName]bool) (_ []takeover, found bool) {
	others := slices.DeleteFunc(slices.Clone(peers.rendered), func(other peer) bool { return going[keyOf(other.object)] })
	slices.SortFunc(others, func(a, b peer) int { return cmp.Compare(keyOf(a.object).String(), keyOf(b.object).String()) })
	for _, parent := range slices.Insert(others, 0, peer{object: p.Self, render: p.Render}) {
		if !p.actsOn(parent.object, target.ClusterRef{}) || !parent.render.hasKind(helmReleaseKind()) {
			continue
		}
		for _, other := range p.snapshot.RenderedHelmReleases(parent.object) {
			id := ID{GroupKind: helmReleaseKind(), Namespace: other.Namespace, Name: other.Name}
			asks := helmspec.DesiredIdentity(other) == release && clusterOfRelease(other) == cluster
			switch {
			case !asks || !parent.render.objects[id] || parent.render.passive[id]:
			case parent.object == p.Self: // a run applies before it prunes
				return nil, true
			default:
				return []takeover{{owner: parent.object, id: id}}, true
			}
		}
	}
	return nil, false
}

func (r *Render) hasKind(kind schema.GroupKind) bool {
	for id := range r.objects {
		if id.GroupKind == kind {
			return true
		}
	}
	return false
}

// HelmReleasesIn returns the HelmReleases of a render. It leaves out those that do not parse, which no apply creates.
func HelmReleasesIn(objects kubeobj.Objects) (releases []*api.HelmRelease) {
	for _, object := range objects {
		release := &api.HelmRelease{}
		if object.GroupVersionKind().GroupKind() == helmReleaseKind() && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, release) == nil {
			releases = append(releases, release)
		}
	}
	return releases
}
