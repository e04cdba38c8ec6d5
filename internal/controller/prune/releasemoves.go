package prune

import (
	"cmp"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Moves says who takes over the objects that a release drops. Objects are named by their inventory ids.
type Moves struct {
	// ToKustomization maps an object to its new owner's labels, and ToRelease to a HelmRelease's namespace/name.
	ToKustomization map[string]string
	ToRelease       map[string]string
	// Pending maps an object to an owner that renders it and has yet to apply it, named as in the status.
	// The release keeps such an object as a leftover, since a later commit may drop it before then.
	Pending map[string]string
	// Peers is the progress of the slowest owner that may yet take an object, and WaitsFor names those to remember.
	Peers    Progress
	WaitsFor []string
	// Fetch names the sources that must be fetched before the peers can show what the revision gives them.
	Fetch []SourceState
}

func (m Moves) has(id ID) bool { return m.ownerOf(id) != "" }

// ownerOf names an object's new owner as the status does, or returns "".
func (m Moves) ownerOf(id ID) string {
	if release := m.ToRelease[id.String()]; release != "" {
		return helmv2.HelmReleaseKind + "/" + release
	}
	return cmp.Or(m.ToKustomization[id.String()], m.Pending[id.String()])
}

// FindMoves looks for the new owners of the objects that a HelmRelease's run would delete, and of its leftovers.
//
// A HelmRelease that is deleted can keep no leftovers, so it hands an object to an owner that only renders it.
// The plan of its parent has waited for that owner.
func FindMoves(snapshot Snapshot, request ReleaseRequest, now time.Time) Moves {
	moves := Moves{ToKustomization: map[string]string{}, ToRelease: map[string]string{}, Pending: map[string]string{}}
	release := request.Self
	ids := request.Stale()
	var stale []*staleObject
	for _, id := range ids {
		stale = append(stale, &staleObject{Removal: Removal{ID: id}})
	}
	for _, self := range standIns(snapshot, release) {
		p := planner{snapshot: snapshot, release: release, Request: Request{
			Self: self, Render: &Render{}, Run: request.Run, SourceRevision: snapshot.Source(self).Revision, Policy: request.Policy, Now: now,
		}}
		peers := p.surveyPeers(stale)
		moves.Peers = max(moves.Peers, peers.progress)
		moves.WaitsFor = append(moves.WaitsFor, peers.waitsFor()...)
		moves.Fetch = append(moves.Fetch, peers.toFetch...)
		for _, id := range slices.DeleteFunc(slices.Clone(ids), moves.has) {
			p.findNewOwner(peers, Claim{Cluster: clusterOf(self), ID: id}, moves)
		}
	}
	moves.WaitsFor = slices.Compact(slices.Sorted(slices.Values(moves.WaitsFor)))
	return moves
}

// findNewOwner adds an object to moves if another owner renders it.
func (p planner) findNewOwner(peers *peerState, claim Claim, moves Moves) {
	entry := claim.ID.String()
	if owner := p.newOwner(peers, claim, nil); owner != nil {
		if isDeleted(p.Self) || p.hasTaken(owner, claim.ID) {
			moves.ToKustomization[entry] = ownerLabelsOf(owner)
		} else {
			moves.Pending[entry] = keyOf(owner).String()
		}
	} else if owners := p.newReleases(peers, claim); len(owners) > 0 {
		name := releaseName(owners[0])
		if isDeleted(p.Self) || peers.releases.hasDeployed(owners[0], claim.ID) {
			moves.ToRelease[entry] = ReleaseKey(name).String()
		} else {
			moves.Pending[entry] = name
		}
	}
}

// borrowTrees tells a stand-in what its source holds now, and the run that the release's last inputs came from.
// A release's runs record neither, so it asks the Kustomizations of that source. What none of them can tell is zero.
func (p planner) borrowTrees(peers []peer) (now *Render, previous RunStart) {
	peers = slices.DeleteFunc(slices.Clone(peers), func(other peer) bool { return !ShareSource(other.object, p.Self) })
	if len(peers) == 0 {
		return &Render{}, RunStart{}
	}
	slices.SortFunc(peers, func(a, b peer) int { return cmp.Compare(a.object.UID, b.object.UID) })
	now = &Render{}
	if i := slices.IndexFunc(peers, func(other peer) bool { return other.render.Revision == p.SourceRevision }); i >= 0 {
		now.RunStart = peers[i].render.RunStart
	}
	parent, _ := kubeobj.ParentOf(p.release)
	parentOrFirst := max(slices.IndexFunc(peers, func(other peer) bool { return keyOf(other.object) == parent }), 0)
	return now, p.snapshot.AppliedBefore(peers[parentOrFirst].object, p.release)
}

// standIns returns a Kustomization for each source whose commits can change a release: its parent's and its chart's.
// The peers of those are the release's peers. There is always one, though it may name no source.
func standIns(snapshot Snapshot, release *api.HelmRelease) []*api.Kustomization {
	byParent := standIn(release, kustomizev1.CrossNamespaceSourceReference{})
	if name, found := kubeobj.ParentOf(release); found {
		if parent := snapshot.Kustomization(name); parent != nil {
			byParent.Spec.SourceRef = parent.Spec.SourceRef
			byParent.Spec.SourceRef.Namespace = cmp.Or(parent.Spec.SourceRef.Namespace, parent.Namespace)
		}
	}
	if byChart := chartReader(release, snapshot.HelmChart(release)); byChart != nil && !ShareSource(byChart, byParent) {
		return []*api.Kustomization{byParent, byChart}
	}
	return []*api.Kustomization{byParent}
}

// standIn has a slash in its name, which no real Kustomization has.
func standIn(release *api.HelmRelease, source kustomizev1.CrossNamespaceSourceReference) *api.Kustomization {
	k := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{
		Namespace: release.Namespace, Name: helmv2.HelmReleaseKind + "/" + release.Name, UID: release.UID, DeletionTimestamp: release.DeletionTimestamp,
	}}
	k.Status.Deletions = release.Status.Deletions
	k.Spec.SourceRef = source
	k.Spec.KubeConfig = release.Spec.KubeConfig
	k.Spec.Timeout = new(helmv2.HelmRelease{Spec: release.Spec.HelmReleaseSpec}.GetTimeout())
	return k
}
