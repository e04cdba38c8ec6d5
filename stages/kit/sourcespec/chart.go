package sourcespec

import (
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// HelmRepository is a HelmRepository. It names its credentials, and never holds them.
type HelmRepository struct {
	// Namespace is where the spec's Secrets are.
	Namespace string                      `json:"namespace"`
	Spec      sourcev1.HelmRepositorySpec `json:"spec"`
}

// IndexFile is the one file in the tree of a HelmRepository.
const IndexFile = "index.yaml"

// Chart is a HelmChart, whose source has been found by whoever starts the run.
//
// Its tree is what the packaged chart unpacks to: one folder, with Chart.yaml
// in it. The revision is the chart's version, and [SourceDetails.Archive] the package.
type Chart struct {
	// Namespace is the HelmChart's, and its source's.
	Namespace string                 `json:"namespace"`
	Spec      sourcev1.HelmChartSpec `json:"spec"`
	// Generation is the HelmChart's. Flux puts it in the version of a chart with valuesFiles.
	Generation int64 `json:"generation,omitempty"`

	// Repository is set for a chart from a HelmRepository.
	Repository *HelmRepository `json:"repository,omitempty"`
	// From is what the source's own run fetched: the tree of a GitRepository or
	// Bucket, or a repository's index. Without it, the index is fetched too.
	From *filetree.Artifact `json:"from,omitempty"`
	// Repositories are those of the namespace, whose credentials serve the chart's dependencies.
	Repositories []HelmRepository `json:"repositories,omitempty"`
	// Offline ends the run with [OfflineReason] if a dependency would have to be downloaded.
	Offline bool `json:"offline,omitempty"`
}

// ChartDetails is what a HelmChart's status says of its package.
type ChartDetails struct {
	Name string `json:"name"`
	// Packaged is false for a package that is served as it was found.
	Packaged bool `json:"packaged,omitempty"`
	// ValuesFiles are those of spec.valuesFiles that were there to merge.
	ValuesFiles []string `json:"valuesFiles,omitempty"`
}

// LastChart is what an earlier run made of the same spec. As in Flux, it stays
// for as long as the source offers the same name and version.
type LastChart struct {
	filetree.Artifact
	Details SourceDetails `json:"details"`
}

// Flux's reasons for a chart that cannot be had, for which its API has no constants.
const (
	ChartReferenceReason    = "InvalidChartReference"
	ChartPullReason         = "ChartPullError"
	ChartVerificationReason = "ChartVerificationError"
	ChartPackageReason      = "ChartPackageError"
	ChartVersionReason      = "MetadataPatchError"
	ValuesFilesReason       = "ValuesFilesError"
	ChartDependencyReason   = "DependencyBuildError"
)
