package prune

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Snapshot is what a plan may ask about the cluster and the log. Most plans need
// few answers, so a controller gathers each when it is first asked for. If one
// cannot be had, the controller discards the plan. Returned objects must not be changed.
type Snapshot interface {
	// Kustomizations returns all of the cluster's.
	Kustomizations() []*api.Kustomization
	// Kustomization returns nil if there is none of that name.
	Kustomization(name types.NamespacedName) *api.Kustomization
	// LiveGeneration is the generation that the API server has now, or 0. The other answers may lag behind it.
	LiveGeneration(name types.NamespacedName) int64
	// Claimants returns the Kustomizations whose [Claims] have the claim.
	Claimants(claim Claim) []*api.Kustomization
	// FleetMembers returns the Kustomizations that a Fleet has made.
	FleetMembers(fleet types.NamespacedName) []*api.Kustomization
	// HelmRelease returns nil if there is none of that name.
	HelmRelease(name types.NamespacedName) *api.HelmRelease
	// Reconciles is false for a HelmRelease that is left to another controller.
	Reconciles(release *api.HelmRelease) bool
	// RenderedHelmReleases returns the HelmReleases of k's newest complete render.
	RenderedHelmReleases(k *api.Kustomization) []*api.HelmRelease
	// HelmReleases returns all of the cluster's. They may lag behind what HelmRelease returns.
	HelmReleases() []*api.HelmRelease
	// ReleaseRender returns a release's newest complete render, or nil.
	ReleaseRender(release *api.HelmRelease) []stages.ChartObject
	// ReleaseProgress says whether a release will render its present inputs, if its dependencies allow. It is [Applying]
	// while an earlier run is in the way. A release that is left to another controller is [Settled] once it has been upgraded.
	ReleaseProgress(release *api.HelmRelease) Progress
	// HelmChart returns the HelmChart that a release asks for, or nil if its chart comes from another kind of source.
	HelmChart(release *api.HelmRelease) *sourcev1.HelmChart
	// UnpackagedEdits returns the files of a chart's source that are not in its artifact as they are now.
	UnpackagedEdits(chart *sourcev1.HelmChart) []filetree.Change
	// HasRenderedInputs reports whether a release's newest complete render is known, and has its present spec, values and chart.
	HasRenderedInputs(release *api.HelmRelease) bool
	// Changes says what k does to the cluster.
	Changes(k *api.Kustomization) Changes
	// WrittenSince names, as [Changes] does, the objects that k has created or changed since a [RunStart.Sequence].
	WrittenSince(k *api.Kustomization, sequence uint64) []string
	// SameCluster reports whether two Kustomizations with different spec.kubeConfig are known to act on one cluster.
	SameCluster(a, b *api.Kustomization) bool
	// Source describes k's source. It is zero if there is none.
	Source(k *api.Kustomization) SourceState
	// InScope reports whether this controller reconciles k.
	InScope(k *api.Kustomization) bool

	// LastRender returns k's newest complete render, or nil.
	LastRender(k *api.Kustomization) *Render
	// CachedRender is a cheap LastRender that may return an older render, or nil.
	CachedRender(k *api.Kustomization) *Render
	// NewestRun describes k's newest run, rendered or not.
	NewestRun(k *api.Kustomization) PeerRun
	// LacksInputs reports whether k cannot start a run, for want of something that is not on its way.
	LacksInputs(k *api.Kustomization) bool
	// HasApplied reports whether the run that k's status has admitted has applied.
	HasApplied(k *api.Kustomization) bool
	// CannotApply reports whether k's cluster is sure to refuse it an object.
	CannotApply(k *api.Kustomization, id ID) bool
	// HadRight reports whether k's last full apply shows that it could then write an object.
	HadRight(k *api.Kustomization, id ID) bool
	// Impersonates reports whether k acts with the rights of a ServiceAccount.
	Impersonates(k *api.Kustomization) bool
	// Admitted describes the run that k's status has admitted. It is zero if the log lacks that run.
	Admitted(k *api.Kustomization) RunStart
	// AppliedBefore describes the last run that k applied before the release's admitted run began. It is zero if the log lacks either.
	AppliedBefore(k *api.Kustomization, release *api.HelmRelease) RunStart

	// FilesRead lists what k's last render read of its source.
	FilesRead(k *api.Kustomization) filetree.Reads
	// ChangedFiles compares two trees. It reports false if either is unknown.
	ChangedFiles(from, to string) (changes []filetree.Change, known bool)
	// Tree returns the files of a source. They are none if the store lacks them.
	Tree(digest string) filetree.Tree
	// Words returns the words in a file of a tree, as [WordsIn] finds them.
	Words(tree, file string) []string
	// CreatedSinceRollbackTarget reports whether one of the runs that the rollback undoes created the object.
	CreatedSinceRollbackTarget(id ID) bool
	// EarlierRenders yields what the Kustomization being planned has rendered before this run, back to the last full apply
	// of its source. The source's renders come newest first, and those of rollbacks last.
	EarlierRenders(yield func(kubeobj.Objects) bool)
	// PatchedOut lists the objects that a patch deleted from the run being planned.
	PatchedOut() []PatchedOut
}

// PeerRun is the newest run of a Kustomization.
type PeerRun struct {
	UID        types.UID
	Generation int64
	Revision   string

	IsRetry     bool
	Failed      bool
	PassedGate  bool
	PassedApply bool
}

// Changes names objects as Kind/namespace/name.
type Changes struct {
	// Pending has those in which a Kustomization's newest render differs from the last that it has applied.
	Pending []string
	// Written has those that its last apply created or changed, and Revision is that apply's.
	Written  []string
	Revision string
}

// SourceState is a source as its status shows it.
type SourceState struct {
	Kind string
	Name types.NamespacedName
	// Upstream is equal for two sources that follow the same URL and ref. It is empty if that is not known.
	Upstream string
	Revision string
	// Stuck says that it is suspended or failing.
	Stuck bool
}

// RunStart is where a run stands in the log and in the source.
type RunStart struct {
	// Sequence orders the events of all runs.
	Sequence uint64
	Revision string
	// Tree is the digest of the source's files.
	Tree string
}

// PatchedOut is an object that a patch deleted from a render, by the name that it was loaded with.
type PatchedOut struct {
	Kind string
	Name string
	// By describes the patch.
	By string
}

// Claim is an object in a cluster.
type Claim struct {
	Cluster target.ClusterRef
	ID      ID
}

// String returns a text that differs wherever the values do, for use in an index.
func (c Claim) String() string { return c.Cluster.String() + " " + c.ID.String() }

// Claims returns the objects that k manages, except those that its status lists as stale.
func Claims(k *api.Kustomization) (claims []Claim) {
	clusters := namesOfCluster(k)
	stale := k.Status.Deletions.Fates()
	for _, id := range InventoryOf(k) {
		if fate, listed := stale.Of(nameOf(id)); !listed || fate.Replace {
			for _, cluster := range clusters {
				claims = append(claims, Claim{Cluster: cluster, ID: id})
			}
		}
	}
	return claims
}

// namesOfCluster returns k's cluster by its kubeconfig and, if that is known, by its identity.
func namesOfCluster(k *api.Kustomization) []target.ClusterRef {
	if k.Spec.KubeConfig == nil || k.Status.ClusterID == "" {
		return []target.ClusterRef{clusterOf(k)}
	}
	return []target.ClusterRef{clusterOf(k), target.ClusterWithID(k.Status.ClusterID)}
}
