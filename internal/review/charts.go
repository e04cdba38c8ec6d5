package review

import (
	"fmt"
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// addEditedCharts reports the charts in the checkout that the change edits, whether or not they were rendered.
func (c *Changes) addEditedCharts(before, after []*provenance.Run) {
	if len(before) == 0 || len(after) == 0 {
		return
	}
	edits := filetree.Compare(*before[0].Tree(), *after[0].Tree())
	for _, run := range after {
		for _, o := range run.Rendered() {
			folder := chartInCheckout(o, after)
			isInChart := func(edit filetree.Change) bool {
				return strings.HasPrefix(edit.Path, strings.TrimPrefix(folder+"/", "./")) && path.Ext(edit.Path) != ".md"
			}
			if folder != "" && slices.ContainsFunc(edits, isInChart) {
				c.addEditedChart(o, folder, before[0], after)
			}
		}
	}
}

func (c *Changes) addEditedChart(release *provenance.Object, folder string, before *provenance.Run, after []*provenance.Run) {
	file := path.Join(folder, "Chart.yaml")
	version := diff.VersionChange{Kind: "chart", Name: folder, From: chartVersion(before, file), To: chartVersion(after[0], file)}
	if version.To == "" {
		return
	}
	c.Gaps = joinGaps(append(c.Gaps, chartGap(release, after)...))
	switch {
	case version.From != version.To && !slices.Contains(c.Versions, version):
		c.Versions = append(c.Versions, version)
	case version.From == version.To && chartSetting(release, "reconcileStrategy") != sourcev1.ReconcileStrategyRevision: // Flux packages it only for a new version
		c.NotRolledOut = union(c.NotRolledOut, []string{fmt.Sprintf(
			"the chart in %s is edited, but its version is still %s, so %s keeps the old chart: raise the version in %s, or set reconcileStrategy: Revision",
			folder, version.To, release.Name(), file)})
	}
}

func chartSetting(release *provenance.Object, keys ...string) string {
	value, _, _ := unstructured.NestedString(release.Final.Object, append([]string{"spec", "chart", "spec"}, keys...)...)
	return value
}

// chartInCheckout returns the folder of a HelmRelease's chart if that is in the checkout, and otherwise "".
func chartInCheckout(o *provenance.Object, runs []*provenance.Run) string {
	if !kubeobj.IsHelmRelease(o.Final) || chartSetting(o, "sourceRef", "kind") != sourcev1.GitRepositoryKind {
		return ""
	}
	source := chartSetting(o, "sourceRef", "name")
	own := provenance.ReleaseOf(runs, o)
	isCheckout := source == "flux-system" || slices.ContainsFunc(runs, func(run *provenance.Run) bool {
		hasSource := run == own || run.Spec.Kustomization.SourceRef.Name == source
		return hasSource && run.Source == runs[0].Source
	})
	if !isCheckout {
		return ""
	}
	return path.Join(".", path.Clean("/"+chartSetting(o, "chart")))
}

func chartVersion(run *provenance.Run, file string) string {
	if documents := run.Nodes(file); len(documents) > 0 {
		return yamlpos.Text(documents[0], "version")
	}
	return ""
}
