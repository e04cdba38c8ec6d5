// Package helm gives the stages a run's chart and values in the Helm SDK's types, and templates the
// chart from recorded answers alone. Start at [Load].
package helm

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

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

	appVersion string
	// folder is the top folder of the chart's tree.
	folder string
	files  []archive.BufferedFile
	// defaults are the chart's valuesFiles. layers are the HelmRelease's values, with spec.values last.
	defaults, layers []layer
}

// Load reads a job's chart and values. An error in either is a [stages.Failure].
func Load(ctx context.Context, job *stages.Job) (*Release, error) {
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
	if err := r.readFiles(ctx, job.Payloads.Content, tree); err != nil {
		return nil, err
	}
	stages.WorkOn(ctx, r.pathOf("/Chart.yaml"))
	loaded, err := r.Chart()
	if err != nil {
		return nil, err
	}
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

// readFiles takes the top folder off each path, as Helm does when it reads an archive.
func (r *Release) readFiles(ctx context.Context, content stages.Content, tree filetree.Tree) error {
	if tree.HasFile("Chart.yaml") {
		return unloadable(errors.New("Chart.yaml is at the top of the artifact, and Helm wants it in a folder"))
	}
	for _, file := range tree.Files {
		folder, name, inFolder := strings.Cut(file.Path, "/")
		if !inFolder {
			continue
		}
		data, err := content.Get(ctx, file.Digest)
		if err != nil {
			return err
		}
		if name == "Chart.yaml" {
			r.folder = folder
		}
		r.files = append(r.files, archive.BufferedFile{Name: name, Data: []byte(strings.TrimPrefix(string(data), "\ufeff"))})
	}
	return nil
}

func unloadable(err error) error {
	return stages.Fail(helmv2.ArtifactFailedReason, fmt.Errorf("Could not load chart: %w", err))
}

// Chart returns a new copy of the chart, since Helm edits the one that it is given.
func (r *Release) Chart() (*chart.Chart, error) {
	files := make([]*archive.BufferedFile, len(r.files))
	for i, file := range r.files {
		files[i] = &file
	}
	loaded, err := loader.LoadFiles(files)
	if err != nil {
		return nil, unloadable(err)
	}
	if version := loaded.Metadata.APIVersion; version != chart.APIVersionV1 && version != chart.APIVersionV2 {
		return nil, unloadable(fmt.Errorf("Chart.yaml has the apiVersion %q, and only v1 and v2 are known", version))
	}
	sortSubcharts(loaded)
	if r.Version != "" {
		loaded.Metadata.Version = r.Version
	}
	return loaded, nil
}

// sortSubcharts makes the order of subcharts stable. The loader's order comes from a Go map.
func sortSubcharts(c *chart.Chart) {
	slices.SortFunc(c.Dependencies(), func(a, b *chart.Chart) int {
		return strings.Compare(a.Name()+" "+a.Metadata.Version, b.Name()+" "+b.Metadata.Version)
	})
	for _, subchart := range c.Dependencies() {
		sortSubcharts(subchart)
	}
}

// String names the chart for a message: podinfo@6.9.0.
func (r *Release) String() string { return r.ChartName + "@" + r.Version }

// pathOf returns the path in the source of the file that Helm calls name.
func (r *Release) pathOf(name string) string {
	_, within, _ := strings.Cut(name, "/")
	if folder := r.Spec.Release.Folder; folder != "" {
		return path.Join(folder, within)
	}
	return path.Join(r.folder, within)
}
