package helm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// addDependencies adds the dependencies that charts/ lacks. As in Flux, it does not add their own dependencies.
func (b chartBuild) addDependencies(ctx context.Context, parent *chart.Chart) error {
	missing := missingDependencies(parent)
	var budget chartBudget
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		subchart, err := b.dependency(ctx, missing[name], &budget)
		if err != nil {
			return failure.WithReason(sourcespec.ChartDependencyReason, fmt.Errorf("dependency %s: %w", name, err))
		}
		subchart.Metadata.Name = cmp.Or(missing[name].Alias, subchart.Name())
		parent.AddDependency(subchart)
	}
	return nil
}

// missingDependencies follows Flux: Chart.lock overrides Chart.yaml, and nothing is missing if the chart has as
// many subcharts as it lists.
func missingDependencies(parent *chart.Chart) map[string]chart.Dependency {
	wanted := parent.Metadata.Dependencies
	if parent.Lock != nil {
		wanted = parent.Lock.Dependencies
	}
	if len(wanted) == len(parent.Dependencies()) {
		return nil
	}
	missing := map[string]chart.Dependency{}
	for _, dependency := range wanted {
		if dependency != nil {
			missing[cmp.Or(dependency.Alias, dependency.Name)] = *dependency
		}
	}
	for _, present := range parent.Dependencies() {
		delete(missing, present.Name())
	}
	return missing
}

func (b chartBuild) dependency(ctx context.Context, wanted chart.Dependency, budget *chartBudget) (*chart.Chart, error) {
	find := b.remoteDependency
	if wanted.Repository == "" || strings.HasPrefix(wanted.Repository, "file://") {
		find = b.localDependency
	}
	files, err := find(ctx, wanted)
	if err != nil {
		return nil, err
	}
	return files.loadWithin(budget)
}

func (b chartBuild) localDependency(ctx context.Context, wanted chart.Dependency) (chartFiles, error) {
	at := snapshot.Confine(path.Join(b.chartPath, cmp.Or(strings.TrimPrefix(wanted.Repository, "file://"), "charts/"+wanted.Name)))
	files, err := b.filesAt(ctx, at)
	if err != nil {
		return nil, err
	}
	metadata, err := files.metadata()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	constraint, err := semver.NewConstraint(wanted.Version)
	if err != nil {
		return nil, failure.Newf(sourcespec.ChartDependencyReason, "%q is no version or range: %w", wanted.Version, err)
	}
	if version, err := semver.NewVersion(metadata.Version); err != nil || !constraint.Check(version) {
		return nil, failure.Newf(sourcespec.ChartDependencyReason, "%s has the version %s, which does not match %q", at, metadata.Version, wanted.Version)
	}
	return files, nil
}

func (b chartBuild) remoteDependency(ctx context.Context, wanted chart.Dependency) (chartFiles, error) {
	scheme, _, _ := strings.Cut(wanted.Repository, "://")
	if !slices.Contains([]string{"http", "https", "oci"}, scheme) {
		return nil, failure.Newf(sourcespec.ChartDependencyReason, "its repository must be a URL that starts with https://, http://, oci:// or file://; a name from helm repo add means nothing here")
	}
	if b.source.Offline {
		return nil, failure.Newf(stages.OfflineReason, "it is not in charts/, and would have to be downloaded")
	}
	b.ResetScope() // this repository's cache key must not depend on the previous dependency's credentials
	found, err := b.findChart(ctx, b.repositoryAt(wanted.Repository), nil, wanted.Name, wanted.Version)
	if err != nil {
		return nil, err
	}
	packed, err := b.downloadChart(ctx, found)
	if err != nil {
		return nil, err
	}
	return b.unpackChart(ctx, packed)
}

// repositoryAt returns the namespace's first HelmRepository with a URL, or else one with no credentials.
func (b chartBuild) repositoryAt(address string) sourcespec.HelmRepository {
	found := sourcespec.HelmRepository{Namespace: b.Namespace, Spec: sourcev1.HelmRepositorySpec{URL: address}}
	if i := slices.IndexFunc(b.source.Repositories, func(known sourcespec.HelmRepository) bool {
		return strings.TrimRight(known.Spec.URL, "/") == strings.TrimRight(address, "/")
	}); i >= 0 {
		found = b.source.Repositories[i]
	}
	if strings.HasPrefix(address, sourcev1.OCIRepositoryPrefix) {
		found.Spec.Type = sourcev1.HelmRepositoryTypeOCI
	}
	return found
}
