package prune_test

import (
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// releaseOf returns the release of a HelmRelease, whose name is such as "hr1.pvc". It returns "" for any other object.
// A release has two objects: a ConfigMap, and the object of the release's own name.
func releaseOf(name string) string {
	_, release, _ := strings.Cut(name, ".")
	return release
}

func (c *cluster) HelmRelease(name types.NamespacedName) *api.HelmRelease {
	for _, installed := range c.charts {
		if installed.Name == name.Name {
			return installed.HelmRelease
		}
	}
	if c.objects[name.Name] == "" {
		return nil
	}
	release := &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	release.Spec.ReleaseName = releaseOf(name.Name)
	release.Status.StorageNamespace = namespace
	release.Status.History = helmv2.Snapshots{{Name: release.Spec.ReleaseName, Namespace: namespace}}
	release.Status.Inventory = &helmv2.ResourceInventory{}
	for _, id := range idsOf("config " + release.Spec.ReleaseName) {
		release.Status.Inventory.Entries = append(release.Status.Inventory.Entries, helmv2.ResourceRef{ID: id})
	}
	if c.editRelease != nil {
		c.editRelease(release)
	}
	return release
}

func (c *cluster) Reconciles(*api.HelmRelease) bool { return !c.leavesHelmToFlux }

func (c *cluster) RenderedHelmReleases(k *api.Kustomization) []*api.HelmRelease {
	o := c.owners[k.Name]
	objects, _ := c.revisionNamed(o.render.Tree).render(o.Spec.Path)
	return prune.HelmReleasesIn(objects)
}

// uninstall counts the release of a deleted HelmRelease as deleted, unless another HelmRelease asks for it.
func (c *cluster) uninstall(release string) {
	for name := range c.objects {
		if releaseOf(name) == release {
			return
		}
	}
	c.deleted = append(c.deleted, release)
}

// chart is a HelmRelease that a test drives by hand.
type chart struct {
	*api.HelmRelease
	render   []stages.ChartObject
	progress prune.Progress
	// admitted is the sequence of its last admitted run.
	admitted uint64
	run      chartRun
	// unpackaged are the edits to its chart, in the folder "chart", that have no effect.
	unpackaged []filetree.Change
	// unrendered is set while it has inputs that it has not rendered.
	unrendered bool
}

// install adds a Ready HelmRelease that the Kustomization "root" has applied. Objects are what it has and renders.
func (c *cluster) install(name, objects string) *chart {
	release := &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)}}
	release.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "root", "kustomize.toolkit.fluxcd.io/namespace": namespace}
	release.Status.StorageNamespace = namespace
	release.Status.History = helmv2.Snapshots{{Name: name, Namespace: namespace, Status: "deployed"}}
	installed := &chart{HelmRelease: release, admitted: c.next()}
	installed.deploy(objects)
	c.charts = append(c.charts, installed)
	return installed
}

func (h *chart) deploy(objects string) {
	h.render = upgradeTo("", objects).Render
	h.Status.Inventory = &helmv2.ResourceInventory{}
	for _, id := range idsOf(objects) {
		h.Status.Inventory.Entries = append(h.Status.Inventory.Entries, helmv2.ResourceRef{ID: id})
	}
	h.mark(prune.Settled, metav1.ConditionTrue, time.Time{})
}

func (h *chart) mark(progress prune.Progress, ready metav1.ConditionStatus, since time.Time) {
	h.progress = progress
	h.Status.Conditions = []metav1.Condition{{Type: meta.ReadyCondition, Status: ready, LastTransitionTime: metav1.NewTime(since)}}
}

func (c *cluster) chartOf(release *api.HelmRelease) *chart {
	return c.charts[slices.IndexFunc(c.charts, func(h *chart) bool { return h.HelmRelease == release })]
}

func (c *cluster) HelmReleases() (all []*api.HelmRelease) {
	for _, h := range c.charts {
		all = append(all, h.HelmRelease)
	}
	return all
}

func (c *cluster) ReleaseRender(release *api.HelmRelease) []stages.ChartObject {
	return c.chartOf(release).render
}

func (c *cluster) ReleaseProgress(release *api.HelmRelease) prune.Progress {
	return c.chartOf(release).progress
}

func (c *cluster) HelmChart(release *api.HelmRelease) *sourcev1.HelmChart {
	if release.Spec.Chart == nil {
		return nil
	}
	chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: release.Name}}
	chart.Spec.Chart = release.Spec.Chart.Spec.Chart
	chart.Spec.SourceRef = sourcev1.LocalHelmChartSourceReference{Kind: sourcev1.GitRepositoryKind, Name: "repo"}
	return chart
}

func (c *cluster) UnpackagedEdits(chart *sourcev1.HelmChart) []filetree.Change {
	return c.chartOf(c.HelmRelease(types.NamespacedName{Name: chart.Name})).unpackaged
}

func (c *cluster) HasRenderedInputs(release *api.HelmRelease) bool {
	return !c.chartOf(release).unrendered
}

func (c *cluster) Changes(k *api.Kustomization) prune.Changes { return c.changes[k.Name] }

func (c *cluster) WrittenSince(k *api.Kustomization, sequence uint64) (names []string) {
	applies := c.owners[k.Name].applies
	for i := 1; i < len(applies) && k.Name == "root"; i++ {
		if applies[i].at >= sequence {
			names = append(names, c.changedReleases(applies[i-1].Tree, applies[i].Tree)...)
		}
	}
	return names
}

// changedReleases names the HelmReleases whose values differ between two trees.
func (c *cluster) changedReleases(from, to string) (names []string) {
	for _, release := range c.charts {
		if !hasSameValues(c.revisionNamed(from)[release.Name], c.revisionNamed(to)[release.Name]) {
			names = append(names, "HelmRelease/"+namespace+"/"+release.Name)
		}
	}
	return names
}

func hasSameValues(a, b folder) bool {
	return a.broken == b.broken && slices.Equal(a.objects, b.objects)
}
