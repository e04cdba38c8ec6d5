package helmspec

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// The failure reasons of a chart's render, in addition to Flux's own.
const (
	ValuesErrorReason = "ValuesError"
	ChartErrorReason  = "ChartMutateError"
	// UnusableTargetReason is for a kubeconfig that cannot be used.
	UnusableTargetReason = "RESTClientError"
	// StateErrorReason is for a release whose records cannot be read, or do not fit its spec.
	StateErrorReason = "StateError"
)

// Release is the part of a run's spec that says how a HelmRelease's chart is rendered.
type Release struct {
	Spec helmv2.HelmReleaseSpec `json:"spec"`
	// Gates give Spec other defaults.
	Gates Gates `json:"gates,omitzero"`
	// Carried says where each patch of the last post-renderer was declared, if Kustomizations put it there.
	Carried []api.CarriedPatch `json:"carried,omitempty"`
	// ArtifactRevision is that of a chartRef's OCIRepository or ExternalArtifact, whose digest becomes a part of the chart's version.
	ArtifactRevision string `json:"artifactRevision,omitempty"`
	// Folder is the chart's folder in a GitRepository or Bucket, for file positions.
	Folder string `json:"folder,omitempty"`

	// KubeVersion and APIVersions stand in for a cluster, as the flags of helm template do.
	KubeVersion string   `json:"kubeVersion,omitempty"`
	APIVersions []string `json:"apiVersions,omitempty"`
}

// PostRenderStrategy returns the strategy in effect, or "" for Helm's default.
func (r *Release) PostRenderStrategy() helmv2.PostRenderStrategy {
	return r.Gates.Defaulted(r.Spec).PostRenderStrategy
}

// Helm limits a release's name to 53 characters. Flux shortens a longer name, and ends it with 12
// characters of its hash.
const (
	maxReleaseName  = 53
	releaseNameHash = 12
)

// ReleaseName returns the name of the Helm release that a HelmRelease with this spec and name makes.
func ReleaseName(spec helmv2.HelmReleaseSpec, name string) string {
	release := helmv2.HelmRelease{Spec: spec}
	release.Name = name
	full := release.GetReleaseName()
	if len(full) <= maxReleaseName {
		return full
	}
	return fmt.Sprintf("%.*s-%.*x", maxReleaseName-releaseNameHash-1, full, releaseNameHash/2, sha256.Sum256([]byte(full)))
}

// ReleaseNamespace returns where a HelmRelease in namespace installs.
func ReleaseNamespace(spec helmv2.HelmReleaseSpec, namespace string) string {
	return cmp.Or(spec.TargetNamespace, namespace)
}

// ChartSourceName returns the [kubeobj.ObjectName] of the chart's source, for a HelmRelease in namespace.
func ChartSourceName(spec helmv2.HelmReleaseSpec, namespace string) string {
	switch {
	case spec.Chart != nil:
		return kubeobj.ObjectName(spec.Chart.Spec.SourceRef.Kind, spec.Chart.GetNamespace(namespace), spec.Chart.Spec.SourceRef.Name)
	case spec.ChartRef != nil:
		return kubeobj.ObjectName(spec.ChartRef.Kind, cmp.Or(spec.ChartRef.Namespace, namespace), spec.ChartRef.Name)
	}
	return ""
}

// HookAnnotation marks an object that Helm creates at some event of a release, and does not manage afterwards.
const HookAnnotation = "helm.sh/hook"

// HookDeletePolicyAnnotation says when Helm deletes a hook.
const HookDeletePolicyAnnotation = "helm.sh/hook-delete-policy"

// KeepAnnotation, with the value keep, tells Helm never to delete an object.
const KeepAnnotation = "helm.sh/resource-policy"
