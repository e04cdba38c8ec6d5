package controller

import (
	"fmt"
	"net/url"

	"github.com/docker/go-units"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// stored returns Flux's reason and message for a source that has the artifact.
func (v sourceView) stored(artifact keptArtifact) (reason, message string) {
	switch v.kind {
	case sourcev1.HelmRepositoryKind:
		return meta.SucceededReason, fmt.Sprintf("stored artifact: revision '%s'", artifact.Revision)
	case sourcev1.HelmChartKind:
		reason, message = sourcev1.ChartPullSucceededReason, "pulled"
		if artifact.Chart.Packaged {
			reason, message = sourcev1.ChartPackageSucceededReason, "packaged"
		}
		message += fmt.Sprintf(" '%s' chart with version '%s'", artifact.Chart.Name, artifact.Revision)
		if files := artifact.Chart.ValuesFiles; len(files) > 0 {
			message += fmt.Sprintf(" and merged values files %v", files)
		}
		return reason, message
	}
	return meta.SucceededReason, fmt.Sprintf("stored artifact for revision '%s'", artifact.Revision)
}

// news returns those of the Event for an artifact that is new, or that is good again.
func (v sourceView) news(artifact keptArtifact, isNew bool) (reason, message string) {
	reason, message = v.stored(artifact)
	if isNew && v.kind != sourcev1.HelmChartKind {
		reason = newArtifactReason
	}
	if repository := v.input.HelmRepository; repository != nil {
		if address, err := url.Parse(repository.Spec.URL); err == nil {
			address.User, address.RawQuery = nil, ""
			message = fmt.Sprintf("stored fetched index of size %s from '%s'", units.HumanSize(float64(artifact.Size)), address)
		}
	}
	return reason, message
}

// failedCondition returns the condition that Flux raises for a failure's reason.
func failedCondition(reason string) string {
	switch reason {
	case sourcespec.ChartVersionReason, sourcespec.ValuesFilesReason, sourcespec.ChartDependencyReason, sourcespec.ChartPackageReason, sourcespec.ChartVerificationReason:
		return sourcev1.BuildFailedCondition
	}
	return sourcev1.FetchFailedCondition
}

// stallsSource reports whether only a change of a source's spec, or of a chart's own source, can mend a failure.
func stallsSource(reason string) bool {
	switch reason {
	case sourcev1.URLInvalidReason, unsupportedReason, sourcespec.ChartReferenceReason, sourcespec.ChartVersionReason, sourcespec.ValuesFilesReason:
		return true
	}
	return false
}
