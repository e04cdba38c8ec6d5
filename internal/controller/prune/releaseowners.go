package prune

import (
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// newReleases returns the HelmReleases that have an object and still render it, and then those that are about to take it.
func (p planner) newReleases(peers *peerState, claim Claim) (found []*api.HelmRelease) {
	releases := peers.releases
	listing := releases.listing[claim.ID.String()]
	for _, name := range listing {
		if render, known := releases.renders[name]; !known || render[claim.ID] {
			found = append(found, releases.all[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(releases.renders)) {
		if releases.renders[name][claim.ID] && !slices.Contains(listing, name) && takesOwnership(releases.all[name]) {
			found = append(found, releases.all[name])
		}
	}
	return slices.DeleteFunc(found, func(release *api.HelmRelease) bool {
		isOwn := p.release != nil && shareRelease(release, p.release)
		if isOwn || clusterOfRelease(release) != claim.Cluster {
			return true
		}
		return !releases.hasDeployed(release, claim.ID) && p.isForbiddenTo(release, claim.ID) && !p.isMovingTo(releaseName(release), claim.ID)
	})
}

// isForbiddenTo reports whether a release is another tenant's, and has no right to an object.
// A release of the same source may be about to get that right, from the commit that moves the object.
func (p planner) isForbiddenTo(release *api.HelmRelease, id ID) bool {
	user := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace}, Spec: *target.AccessOf(&release.Spec.HelmReleaseSpec)}
	return p.isOtherTenant(user) && !slices.ContainsFunc(standIns(p.snapshot, release), p.sharesUpstream) && p.snapshot.CannotApply(user, id)
}

// takesOwnership is false for a HelmRelease that would fail for as long as someone else's object is in its way.
func takesOwnership(release *api.HelmRelease) bool {
	if len(release.Status.History) == 0 {
		return release.Spec.Install == nil || !release.Spec.Install.DisableTakeOwnership
	}
	return release.Spec.Upgrade == nil || !release.Spec.Upgrade.DisableTakeOwnership
}

// shareRelease reports whether other manages the very release that self has or asks for, as during a rename.
func shareRelease(other, self *api.HelmRelease) bool {
	installed, _ := helmspec.InstalledIdentity(self)
	return slices.Contains([]helmspec.Identity{installed, helmspec.DesiredIdentity(self)}, helmspec.DesiredIdentity(other))
}

// SuccessorOf returns a HelmRelease that stays, and that asks for the release of a deleted one, or nil.
func SuccessorOf(snapshot Snapshot, deleted *api.HelmRelease) *api.HelmRelease {
	installed, _ := helmspec.InstalledIdentity(deleted)
	for _, other := range snapshot.HelmReleases() {
		stays := other.UID != deleted.UID && other.DeletionTimestamp.IsZero()
		if stays && helmspec.DesiredIdentity(other) == installed && clusterOfRelease(other) == clusterOfRelease(deleted) {
			return other
		}
	}
	return nil
}

// hasDeployed reports whether the object is in a revision that no remediation will take back.
func (s releaseState) hasDeployed(release *api.HelmRelease, id ID) bool {
	latest := release.Status.History.DeepCopy() // Latest sorts in place
	return len(latest) > 0 && latest.Latest().Status == "deployed" && slices.Contains(s.listing[id.String()], releaseName(release))
}

// hasTried reports whether Helm has failed to install or upgrade to a release's present spec.
func hasTried(release *api.HelmRelease) bool {
	released := apimeta.FindStatusCondition(release.Status.Conditions, helmv2.ReleasedCondition)
	return released != nil && released.Status == metav1.ConditionFalse && released.ObservedGeneration == release.Generation
}

// takenByReleases maps each moving object that a release has taken over to the namespace/name of its HelmRelease.
func (p planner) takenByReleases(peers *peerState, stale []*staleObject) map[string]string {
	taken := map[string]string{}
	for _, object := range stale {
		release := peers.releases.all[object.To]
		if release != nil && peers.releases.hasDeployed(release, object.ID) && !peers.awaited[object.To] {
			taken[object.ID.String()] = ReleaseKey(object.To).String()
		}
	}
	return taken
}

// passesToRelease reports whether a HelmRelease that stays takes over an object whose owner would be deleted.
// That owner must stay until the release has the object, or a commit that drops it would orphan it. Unless the object
// holds data, a failed revision is enough: the release then tracks the object, and may have failed over the old owner's.
func (p planner) passesToRelease(peers *peerState, claim Claim, going map[types.NamespacedName]bool, from *api.HelmRelease) bool {
	for _, release := range p.newReleases(peers, claim) {
		parent, _ := kubeobj.ParentOf(release)
		goesWithParent := going[parent] && parent != keyOf(p.Self)
		isFormer := from != nil && shareRelease(release, from)
		if isFormer || goesWithParent || !p.stays(peers, release) {
			continue
		}
		isTracked := !kubeobj.HoldsData(claim.ID.GroupKind) && hasTried(release)
		if !isTracked && !peers.releases.hasDeployed(release, claim.ID) {
			progress := Applying
			if release.Spec.Suspend || release.Status.Change.IsHeld() || failsByItself(release.Status.Conditions) {
				progress = Stuck
			}
			p.awaitRelease(peers, releaseName(release), progress)
		}
		return true
	}
	return false
}
