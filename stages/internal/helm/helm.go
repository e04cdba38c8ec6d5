// Package helm gives the stages a run's chart and values in the Helm SDK's types, and templates the
// chart from recorded answers alone. Start at [Load].
package helm

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Release is all that a HelmRelease's run was given.
type Release struct {
	Spec stages.Spec
	// Name and Namespace are those of the Helm release.
	Name, Namespace string
	// ChartName and Version are the chart's, with the digest of an OCI artifact in the version as in Flux.
	ChartName, Version string
	// Digest is that artifact's, for status.lastAttemptedRevisionDigest.
	Digest string

	inputs inputs
	// charts may be nil.
	charts     *Charts
	appVersion string
	loaded     *loadedChart
	// defaults are the chart's valuesFiles. layers are the HelmRelease's values, with spec.values last.
	defaults, layers []layer
}

// Load reads a job's chart and values. An error in either is a [stages.Failure]. Charts may be nil.
func Load(ctx context.Context, job *stages.Job, charts *Charts) (*Release, error) {
	Silence()
	spec, specErr := stages.ReadSpec(ctx, job.Payloads)
	tree, treeErr := stages.ReadTree(ctx, job.Payloads)
	if err := errors.Join(specErr, treeErr); err != nil {
		return nil, err
	}
	if spec.Release == nil {
		return nil, errors.New("the run's spec is not that of a HelmRelease")
	}
	r := &Release{Spec: spec, Name: helmspec.ReleaseName(spec.Release.Spec, job.Name), Namespace: helmspec.ReleaseNamespace(spec.Release.Spec, job.Namespace)}
	r.charts = charts
	r.inputs = inputs{
		name: r.Name, namespace: r.Namespace,
		tree: stages.TreeSlot.Digest(job.Payloads), spec: stages.SpecSlot.Digest(job.Payloads), values: stages.ValuesSlot.Digest(job.Payloads),
	}
	if err := r.loadChart(ctx, job.Payloads.Content, tree); err != nil {
		return nil, err
	}
	stages.WorkOn(ctx, r.pathOf("/Chart.yaml"))
	loaded := r.loaded.original
	var err error
	r.ChartName = loaded.Name()
	r.appVersion = loaded.Metadata.AppVersion
	r.Version, r.Digest, err = versionWithDigest(loaded.Metadata.Version, spec.Release.ArtifactRevision)
	if err != nil {
		return nil, stages.Fail(helmspec.ChartErrorReason, fmt.Errorf("chart %s: %w", r.ChartName, err))
	}
	if spec.Release.Gates.NoDigestTracking {
		r.Version = loaded.Metadata.Version
	}
	return r, r.readLayers(ctx, job.Payloads, tree)
}

// loadChart takes the chart from the cache, or else reads it.
func (r *Release) loadChart(ctx context.Context, content stages.Content, tree filetree.Tree) (err error) {
	if cached, found := r.charts.get(r.inputs.tree); found {
		r.loaded = cached
		return nil
	}
	r.loaded, err = readChart(ctx, content, tree)
	if err != nil {
		return err
	}
	stages.WorkOn(ctx, r.pathOf("/Chart.yaml"))
	if err := r.loaded.parse(); err != nil {
		return err
	}
	r.charts.add(r.inputs.tree, r.loaded)
	return nil
}

// Chart returns a new copy of the chart, since Helm edits the one that it is given.
func (r *Release) Chart() *chart.Chart {
	copied := copyChart(r.loaded.original)
	copied.Metadata.Version = r.Version
	return copied
}

// String names the chart for a message: podinfo@6.9.0.
func (r *Release) String() string { return r.ChartName + "@" + r.Version }

// pathOf returns the path in the source of the file that Helm calls name.
func (r *Release) pathOf(name string) string {
	_, within, _ := strings.Cut(name, "/")
	if folder := r.Spec.Release.Folder; folder != "" {
		return path.Join(folder, within)
	}
	return path.Join(r.loaded.folder, within)
}
