package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chart is a HelmChart. Its files, or its repository's index, come from a separate [source].
type chart struct {
	sourcespec.Chart
	// mapped marks a folder that stands in for a chart repository or an artifact.
	mapped bool
	// standIns are the credentials of the chart's repositories.
	standIns sourcespec.StandIns
}

// findChart decides where the chart of n comes from. It marks n as incomplete, skipped or failed if need be.
func (w *walk) findChart(n *node, known catalog) {
	spec := n.inputs.spec.Release.Spec
	n.inputs.chart = nil
	if template := spec.Chart; template != nil {
		namespace := cmp.Or(template.Spec.SourceRef.Namespace, n.key.Namespace)
		w.findChartIn(n, known, namespace, chartSpecOf(template.Spec))
		return
	}
	key := objectKey{n.key.Cluster, spec.ChartRef.Kind, cmp.Or(spec.ChartRef.Namespace, n.key.Namespace), spec.ChartRef.Name}
	switch _, mapped := w.Folders[key.String()]; {
	case mapped:
		n.inputs.source = w.findSource(n, known, key)
		n.inputs.chart = &chart{Chart: sourcespec.Chart{Namespace: key.namespace, Offline: w.Offline}, mapped: true}
	case known[key] == nil:
		n.failUndeclared(key)
	case key.kind == sourcev1.HelmChartKind:
		var declared sourcev1.HelmChartSpec
		decodeSource(n, key, known[key].Final, &declared)
		w.findChartIn(n, known, key.namespace, declared)
	default:
		n.inputs.source = w.findSource(n, known, key)
	}
}

// chartSpecOf returns the HelmChart that helm-controller makes from spec.chart.
func chartSpecOf(template helmv2.HelmChartTemplateSpec) (spec sourcev1.HelmChartSpec) {
	encoded, _ := json.Marshal(template)
	_ = json.Unmarshal(encoded, &spec) // the two types have the same fields
	return spec
}

// failUndeclared fails n, unless a later render brings the source.
func (n *node) failUndeclared(key objectKey) {
	n.inputs.source = source{name: key.String()}
	n.lacks = append(n.lacks, key.kind)
	n.problem = n.errorAt(n.sourcePointer(), fmt.Errorf("the tree does not declare %s; name a folder for it with --source %s=DIR", key, key))
}

func (w *walk) findChartIn(n *node, known catalog, namespace string, spec sourcev1.HelmChartSpec) {
	key := objectKey{n.key.Cluster, spec.SourceRef.Kind, namespace, spec.SourceRef.Name}
	found := &chart{Chart: sourcespec.Chart{Namespace: namespace, Spec: spec, Generation: 1, Offline: w.Offline}}
	c := newCredentials(known, key)
	_, mapped := w.Folders[key.String()]
	n.inputs.chart = found
	switch {
	case key.kind != sourcev1.HelmRepositoryKind || mapped:
		n.inputs.source = w.findSource(n, known, key)
		found.mapped = key.kind == sourcev1.HelmRepositoryKind
		found.Repositories = c.repositories()
		if folder := path.Clean(strings.TrimLeft(spec.Chart, "/")); !found.mapped && path.Ext(folder) != ".tgz" {
			n.inputs.spec.Release.Folder = folder
		}
	case known[key] == nil:
		n.failUndeclared(key)
	case w.Offline:
		n.inputs.source = source{name: key.String()}
		n.skipOffline(key)
	default:
		found.Repository = &sourcespec.HelmRepository{Namespace: namespace}
		decodeSource(n, key, known[key].Final, &found.Repository.Spec)
		c.adapt(sourcespec.Source{Chart: &found.Chart})
		n.inputs.source = source{name: key.String(), missing: c.missing}
		c.report(n)
		if hasVariable(found.Repository.Spec.URL) {
			n.skipForSource(key, "holds a variable with no value here")
		}
	}
	found.standIns = c.standIns
}

// fetchChart returns the chart's tree, or a [stages.Failure] if the chart cannot be fetched.
func (w *walk) fetchChart(ctx context.Context, holder source, wanted chart) (filetree.Artifact, error) {
	if wanted.Repository == nil {
		from, err := w.fetch(ctx, holder)
		if err != nil {
			return filetree.Artifact{}, err
		}
		wanted.From = &from
		if wanted.mapped {
			if err := w.findInFolder(ctx, holder, &wanted.Chart); err != nil {
				return filetree.Artifact{}, err
			}
		}
	}
	return w.fetch(ctx, source{name: holder.name, fetched: sourcespec.Source{Chart: &wanted.Chart}, standIns: wanted.standIns, missing: holder.missing})
}

// findInFolder points wanted at the folder that stands in for its repository. The folder is the
// chart itself, or has a subfolder with the chart's name.
func (w *walk) findInFolder(ctx context.Context, folder source, wanted *sourcespec.Chart) error {
	tree, err := stages.GetTree(ctx, w.previewer.NewInputs().Content, wanted.From.Tree)
	if err != nil {
		return err
	}
	spec := &wanted.Spec
	for _, dir := range []string{spec.Chart, "."} {
		if !tree.HasFile(path.Join(dir, "Chart.yaml")) {
			continue
		}
		spec.ValuesFiles = slices.Clone(spec.ValuesFiles)
		for i, file := range spec.ValuesFiles { // for a repository, these are relative to the chart
			spec.ValuesFiles[i] = path.Join(dir, file)
		}
		spec.Chart = cmp.Or(dir, ".")
		spec.SourceRef.Kind = sourcev1.GitRepositoryKind
		spec.Verify = nil
		spec.ReconcileStrategy = ""
		return nil
	}
	return stages.Fail(helmv2.ArtifactFailedReason, errors.New("the folder for "+folder.name+" has no "+path.Join(spec.Chart, "Chart.yaml")))
}
