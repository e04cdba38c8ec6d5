package controller

import (
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// sourceObject is an object of a kind that a sourceRef or a chartRef can name.
type sourceObject interface {
	client.Object
	GetArtifact() *meta.Artifact
	GetConditions() []metav1.Condition
	GetRequeueAfter() time.Duration
}

func sourceKinds() []string {
	return []string{
		sourcev1.GitRepositoryKind, sourcev1.OCIRepositoryKind, sourcev1.BucketKind, sourcev1.ExternalArtifactKind,
		sourcev1.HelmRepositoryKind, sourcev1.HelmChartKind,
	}
}

// newSource returns an empty object of kind, or nil if that is no source's.
func newSource(kind string) sourceObject {
	switch kind {
	case sourcev1.GitRepositoryKind:
		return &sourcev1.GitRepository{}
	case sourcev1.OCIRepositoryKind:
		return &sourcev1.OCIRepository{}
	case sourcev1.BucketKind:
		return &sourcev1.Bucket{}
	case sourcev1.ExternalArtifactKind:
		return &sourcev1.ExternalArtifact{}
	case sourcev1.HelmRepositoryKind:
		return &sourcev1.HelmRepository{}
	case sourcev1.HelmChartKind:
		return &sourcev1.HelmChart{}
	}
	return nil
}

// sourceView is all that differs between the kinds that Sluice fetches. Its
// pointers lead into the object's status.
type sourceView struct {
	sourceObject
	kind      string
	suspended bool
	input     sourcespec.Source
	// failedReason is for a failure that fetch gave no reason.
	failedReason string

	conditions         *[]metav1.Condition
	artifact           **meta.Artifact
	observedGeneration *int64
	handledRequest     *string
	// observe notes in the status that its artifact is that of the present spec.
	observe func(details sourcespec.SourceDetails, included []*meta.Artifact)
}

// viewOf returns a view with no status for an ExternalArtifact, which is never Sluice's to write.
func viewOf(object sourceObject) sourceView {
	switch object := object.(type) {
	case *sourcev1.GitRepository:
		return gitView(object)
	case *sourcev1.OCIRepository:
		return ociView(object)
	case *sourcev1.Bucket:
		return bucketView(object)
	case *sourcev1.HelmRepository:
		return indexView(object)
	case *sourcev1.HelmChart:
		return chartView(object)
	}
	return sourceView{sourceObject: object, kind: sourcev1.ExternalArtifactKind}
}

func gitView(object *sourcev1.GitRepository) sourceView {
	spec, status := object.Spec, &object.Status
	return sourceView{
		sourceObject: object, kind: sourcev1.GitRepositoryKind, suspended: spec.Suspend, failedReason: sourcev1.GitOperationFailedReason,
		input:      sourcespec.Source{Git: &sourcespec.Git{Namespace: object.Namespace, Spec: spec}},
		conditions: &status.Conditions, artifact: &status.Artifact,
		observedGeneration: &status.ObservedGeneration, handledRequest: &status.LastHandledReconcileAt,
		observe: func(details sourcespec.SourceDetails, included []*meta.Artifact) {
			status.ObservedIgnore, status.ObservedSparseCheckout = spec.Ignore, spec.SparseCheckout
			status.ObservedRecurseSubmodules = spec.RecurseSubmodules
			status.ObservedInclude, status.IncludedArtifacts = spec.Include, included
			if status.SourceVerificationMode = nil; details.Verification.Verified {
				status.SourceVerificationMode = &details.Verification.Mode
			}
		},
	}
}

func ociView(object *sourcev1.OCIRepository) sourceView {
	spec, status := object.Spec, &object.Status
	return sourceView{
		sourceObject: object, kind: sourcev1.OCIRepositoryKind, suspended: spec.Suspend, failedReason: sourcev1.OCIPullFailedReason,
		input:      sourcespec.Source{OCI: &sourcespec.OCI{Namespace: object.Namespace, Spec: spec}},
		conditions: &status.Conditions, artifact: &status.Artifact,
		observedGeneration: &status.ObservedGeneration, handledRequest: &status.LastHandledReconcileAt,
		observe: func(sourcespec.SourceDetails, []*meta.Artifact) {
			status.ObservedIgnore, status.ObservedLayerSelector, status.URL = spec.Ignore, spec.LayerSelector, status.Artifact.URL
		},
	}
}

func bucketView(object *sourcev1.Bucket) sourceView {
	spec, status := object.Spec, &object.Status
	return sourceView{
		sourceObject: object, kind: sourcev1.BucketKind, suspended: spec.Suspend, failedReason: sourcev1.BucketOperationFailedReason,
		input:      sourcespec.Source{Bucket: &sourcespec.Bucket{Namespace: object.Namespace, Spec: spec}},
		conditions: &status.Conditions, artifact: &status.Artifact,
		observedGeneration: &status.ObservedGeneration, handledRequest: &status.LastHandledReconcileAt,
		observe: func(sourcespec.SourceDetails, []*meta.Artifact) {
			status.ObservedIgnore, status.URL = spec.Ignore, status.Artifact.URL
		},
	}
}

func indexView(object *sourcev1.HelmRepository) sourceView {
	status := &object.Status
	return sourceView{
		sourceObject: object, kind: sourcev1.HelmRepositoryKind, suspended: object.Spec.Suspend, failedReason: meta.FailedReason,
		input:      sourcespec.Source{HelmRepository: new(repositoryOf(object))},
		conditions: &status.Conditions, artifact: &status.Artifact,
		observedGeneration: &status.ObservedGeneration, handledRequest: &status.LastHandledReconcileAt,
		observe: func(sourcespec.SourceDetails, []*meta.Artifact) { status.URL = status.Artifact.URL },
	}
}

func chartView(object *sourcev1.HelmChart) sourceView {
	status, input := &object.Status, &sourcespec.Chart{Namespace: object.Namespace, Spec: object.Spec, Generation: object.Generation}
	return sourceView{
		sourceObject: object, kind: sourcev1.HelmChartKind, suspended: object.Spec.Suspend, failedReason: sourcespec.ChartPullReason,
		input:      sourcespec.Source{Chart: input},
		conditions: &status.Conditions, artifact: &status.Artifact,
		observedGeneration: &status.ObservedGeneration, handledRequest: &status.LastHandledReconcileAt,
		observe: func(details sourcespec.SourceDetails, _ []*meta.Artifact) {
			status.ObservedChartName, status.ObservedValuesFiles, status.URL = details.Chart.Name, nil, status.Artifact.URL
			if input.Spec.IgnoreMissingValuesFiles {
				status.ObservedValuesFiles = details.Chart.ValuesFiles
			}
			if input.From != nil {
				status.ObservedSourceArtifactRevision = input.From.Revision
			}
		},
	}
}

func (v sourceView) name() client.ObjectKey { return client.ObjectKeyFromObject(v) }

// String returns Kind/namespace/name.
func (v sourceView) String() string { return keyOf(v.kind, v.name()).String() }

func (v sourceView) state() conditions { return conditions{v.conditions, v.GetGeneration()} }

// readyOf returns the Ready condition, or the zero one.
func readyOf(list []metav1.Condition) metav1.Condition {
	if ready := apimeta.FindStatusCondition(list, meta.ReadyCondition); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}
