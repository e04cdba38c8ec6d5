package sourcespec

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func helmChartKind() Kind {
	return Kind{
		Name:          sourcev1.HelmChartKind,
		New:           func() Object { return &sourcev1.HelmChart{} },
		FailureReason: ChartPullReason,
		File:          "%s.tgz",
		view:          viewFor(helmChartView),
		credentials:   helmChartCredentials,
	}
}

// helmChartCredentials includes those of the chart's repository, once that is resolved.
func helmChartCredentials(source Source) []Credential {
	if source.Chart == nil {
		return nil
	}
	credentials := source.Chart.Repository.credentials()
	if verify := source.Chart.Spec.Verify; verify != nil {
		credentials = append(credentials, trustedKeys(verify.SecretRef)...)
	}
	return credentials
}

func helmChartView(object *sourcev1.HelmChart) View {
	status := &object.Status
	input := &Chart{Namespace: object.Namespace, Spec: object.Spec, Generation: object.Generation}
	observe := func(details SourceDetails, _ []*meta.Artifact) {
		status.ObservedChartName = details.Chart.Name
		status.URL = status.Artifact.URL
		status.ObservedValuesFiles = nil
		if input.Spec.IgnoreMissingValuesFiles {
			status.ObservedValuesFiles = details.Chart.ValuesFiles
		}
		if input.From != nil {
			status.ObservedSourceArtifactRevision = input.From.Revision
		}
	}
	return View{
		Suspended: object.Spec.Suspend,
		Input:     Source{Chart: input},
		Status:    Status{&status.Artifact, &status.ObservedGeneration, &status.LastHandledReconcileAt, observe},
		pin:       func(artifact *meta.Artifact) (Source, bool) { return pinChart(object, artifact) },
		describe:  describeChart,
	}
}

// pinChart asks for the version in the status. Only a HelmRepository keeps old versions.
func pinChart(object *sourcev1.HelmChart, artifact *meta.Artifact) (Source, bool) {
	chart := &Chart{Namespace: object.Namespace, Spec: object.Spec}
	chart.Spec.Chart = object.Status.ObservedChartName
	chart.Spec.Version = artifact.Revision
	version, metadata, _ := strings.Cut(artifact.Revision, "+")
	if generation, err := strconv.ParseInt(metadata, 10, 64); err == nil && len(object.Spec.ValuesFiles) > 0 {
		chart.Spec.Version = version
		chart.Generation = generation
	}
	return Source{Chart: chart}, object.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind && chart.Spec.Chart != ""
}

func describeChart(artifact StoredArtifact) (reason, message string) {
	reason = sourcev1.ChartPullSucceededReason
	verb := "pulled"
	if artifact.Chart.Packaged {
		reason = sourcev1.ChartPackageSucceededReason
		verb = "packaged"
	}
	message = fmt.Sprintf("%s '%s' chart with version '%s'", verb, artifact.Chart.Name, artifact.Revision)
	if files := artifact.Chart.ValuesFiles; len(files) > 0 {
		message += fmt.Sprintf(" and merged values files %v", files)
	}
	return reason, message
}
