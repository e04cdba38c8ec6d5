package prune

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/chartdir"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// IsChart reports whether a name in [api.Deletions] is that of a HelmChart.
func IsChart(name string) bool {
	return strings.HasPrefix(name, sourcev1.HelmChartKind+"/") && strings.Count(name, "/") == 2
}

// chartReader returns a stand-in with the source of a release's chart, or nil if no Kustomization can have that source.
func chartReader(release *api.HelmRelease, chart *sourcev1.HelmChart) *api.Kustomization {
	if chart == nil || chart.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind {
		return nil
	}
	ref := chart.Spec.SourceRef
	return standIn(release, kustomizev1.CrossNamespaceSourceReference{Kind: ref.Kind, Namespace: chart.Namespace, Name: ref.Name})
}

// chartInSource returns a release's chart if the change at hand can reach its files, or nil.
func (p planner) chartInSource(release *api.HelmRelease) *sourcev1.HelmChart {
	chart := p.snapshot.HelmChart(release)
	if reader := chartReader(release, chart); reader == nil || !p.sharesUpstream(reader) {
		return nil
	}
	return chart
}

// editsChart reports whether one of the changed files belongs to a release's chart. If the changes are
// unknown, it is true of a release that is in order, and so can soon show whether it has changed.
func (c sourceChange) editsChart(release *api.HelmRelease, chart *sourcev1.HelmChart) bool {
	changes, known := c.files()
	if !known {
		return !release.Spec.Suspend && isReady(release.Generation, release.Status.Conditions)
	}
	paths := chartdir.Paths(chart.Spec)
	return slices.ContainsFunc(changes, func(change filetree.Change) bool {
		return isInFolder(change.Path, paths[0]) || slices.Contains(paths, change.Path)
	})
}

// awaitPackage waits for a chart whose edits may take a stale object, and are not packaged. Without a new version they never
// will be, and the release has no reason to render. The status remembers the HelmChart, since only the gate knows the change.
// It reports whether it waits. The chart may be nil.
func (p planner) awaitPackage(state *peerState, release *api.HelmRelease, chart *sourcev1.HelmChart, change sourceChange) bool {
	if chart == nil {
		return false
	}
	edits := p.snapshot.UnpackagedEdits(chart)
	name := kubeobj.ObjectName(sourcev1.HelmChartKind, chart.Namespace, chart.Name)
	stillWaits := len(edits) > 0 && p.wasAwaitedAs(name)
	mayGain := len(edits) > 0 && !p.isOwnRelease(releaseName(release)) && change.mayBelongTo(release)
	waits := stillWaits || mayGain || slices.ContainsFunc(edits, change.mayTakeStaleObject)
	if waits {
		p.awaitRelease(state, name, Stuck)
	}
	return waits
}

// mayTakeStaleObject is true of an edit to a chart that is part of this change, or that looks like a stale object's new place.
func (c sourceChange) mayTakeStaleObject(edit filetree.Change) bool {
	changes, known := c.files()
	if !known || slices.ContainsFunc(changes, func(change filetree.Change) bool { return change.Path == edit.Path }) {
		return true
	}
	// A template seldom spells a name out, and values seldom have a kind.
	words := c.planner.snapshot.Words(c.planner.Render.Tree, edit.Path)
	return slices.ContainsFunc(c.stale, func(o *staleObject) bool {
		addsKind := edit.Added && slices.Contains(words, o.ID.GroupKind.Kind)
		return addsKind || slices.Contains(words, o.ID.Name)
	})
}
