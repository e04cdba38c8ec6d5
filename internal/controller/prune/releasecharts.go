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

// awaitPackage waits for a chart with edits that are not packaged, and reports whether it does. Without a new version
// they never will be, and the release has no reason to render. The chart may be nil.
func (p planner) awaitPackage(state *peerState, chart *sourcev1.HelmChart) bool {
	if chart == nil || len(p.snapshot.UnpackagedEdits(chart)) == 0 {
		return false
	}
	p.awaitRelease(state, kubeobj.ObjectName(sourcev1.HelmChartKind, chart.Namespace, chart.Name), Stuck)
	return true
}
