package controller

import (
	"context"
	"fmt"
	"path"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

const (
	// chartManager is Flux's, so that a field which helm-controller set in a HelmChart goes when the spec drops it.
	chartManager = "helm-controller"
	// sourceNotReadyReason is Flux's for a release whose chart is not to be had from its source.
	sourceNotReadyReason = "SourceNotReady"
)

// chart returns the artifact that a run would render now, and tells release where it is from.
func (p *releasePass) chart(ctx context.Context, release *helmspec.Release) (filetree.Artifact, error) {
	source, err := p.chartSource(ctx)
	if err == nil {
		err = unreadyChart(source)
	}
	if err != nil {
		return filetree.Artifact{}, err
	}
	artifact, _, err := p.offered(ctx, source)
	if chart, ok := source.sourceObject.(*sourcev1.HelmChart); !ok {
		if source.kind == sourcev1.OCIRepositoryKind || strings.Contains(artifact.Revision, ":") {
			release.ArtifactRevision = artifact.Revision
		}
	} else if chart.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind && path.Ext(chart.Spec.Chart) != ".tgz" {
		release.Folder = path.Clean(chart.Spec.Chart)
	}
	return artifact, err
}

// chartSource also keeps the HelmChart of spec.chart in step with it.
func (p *releasePass) chartSource(ctx context.Context) (sourceView, error) {
	own, source := p.object.Spec.Chart != nil, p.self.source
	if !own || p.object.Status.HelmChart != source.ObjectKey.String() {
		if err := p.removeChart(ctx); err != nil {
			return sourceView{}, err
		}
	}
	if own {
		return p.applyChart(ctx)
	}
	view, err := p.cachedSource(ctx, source.kind, source.ObjectKey)
	if apierrors.IsNotFound(err) {
		err = &obstacle{helmv2.ArtifactFailedReason, fmt.Sprintf("could not get Source object: '%s' not found", source)}
	}
	return view, err
}

// unreadyChart returns an [obstacle] unless the source's artifact is that of its present spec. One
// commit may change both a chart's version and its values, and those must not meet the old chart.
func unreadyChart(source sourceView) error {
	ready, stalled := readyOf(source.GetConditions()), apimeta.IsStatusConditionTrue(source.GetConditions(), meta.StalledCondition)
	current := source.observedGeneration == nil || *source.observedGeneration == source.GetGeneration()
	// A stall observes the generation too, and may give way to another failure or a retry before there is a new artifact.
	if stored := apimeta.FindStatusCondition(source.GetConditions(), sourcev1.ArtifactInStorageCondition); stored != nil && ready.Status != metav1.ConditionTrue && !source.suspended {
		current = current && stored.ObservedGeneration == source.GetGeneration()
	}
	why := ready.Message
	switch {
	case current && !stalled && source.GetArtifact() != nil:
		return nil
	case source.suspended:
		why = "it is suspended"
	case ready.Status != metav1.ConditionFalse || ready.ObservedGeneration != source.GetGeneration():
		return fetching(source)
	}
	return &obstacle{sourceNotReadyReason, fmt.Sprintf("%s '%s' is not ready: %s", source.kind, source.name(), why)}
}

// chartOffer is what a source shows to the releases that use it.
type chartOffer struct {
	offer
	generation int64
	fault      string
}

func (a access) chartOfferOf(object sourceObject) chartOffer {
	shown := chartOffer{offer: a.offerOf(object), generation: object.GetGeneration()}
	if fault := unreadyChart(viewOf(object)); fault != nil {
		shown.fault = fault.Error()
	}
	return shown
}

// applyChart returns the HelmChart as the API server has it now, which the cache may not yet.
func (p *releasePass) applyChart(ctx context.Context) (sourceView, error) {
	chart := templateChart(p.object)
	refuse := func(why any) error {
		return &obstacle{helmv2.ArtifactFailedReason, clip(fmt.Sprintf("cannot make the HelmChart '%s': %v", p.self.source.ObjectKey, why))}
	}
	if other, taken := p.chartTaken(ctx, p.self.source.ObjectKey); taken {
		return sourceView{}, refuse(fmt.Sprintf("the HelmRelease '%s' has one of that name", other))
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(chart)
	if err != nil {
		return sourceView{}, err
	}
	delete(fields, "status")
	applied := &unstructured.Unstructured{Object: fields}
	switch err := p.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(applied), client.FieldOwner(chartManager), client.ForceOwnership); {
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
		return sourceView{}, refuse(err)
	case err != nil:
		return sourceView{}, err
	}
	p.object.Status.HelmChart = p.self.source.ObjectKey.String()
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(applied.Object, chart)
	return viewOf(chart), err
}

// chartTaken reports whether another HelmRelease has made the HelmChart. Flux
// joins namespace and name with a dash, so a-b/c and a/b-c ask for the same one.
func (p *releasePass) chartTaken(ctx context.Context, name client.ObjectKey) (by client.ObjectKey, taken bool) {
	chart, other := &sourcev1.HelmChart{}, &api.HelmRelease{}
	if p.client.Get(ctx, name, chart) != nil {
		return by, false
	}
	by = client.ObjectKey{Namespace: chart.Labels[helmv2.GroupVersion.Group+"/namespace"], Name: chart.Labels[helmv2.GroupVersion.Group+"/name"]}
	return by, by != client.ObjectKeyFromObject(p.object) && p.client.Get(ctx, by, other) == nil && other.Spec.Chart != nil && chartOf(other).ObjectKey == name
}

// removeChart deletes the HelmChart that the status names, unless that is out of the release's reach.
func (p *releasePass) removeChart(ctx context.Context) error {
	if p.object.Status.HelmChart == "" {
		return nil
	}
	name := parseName(p.object.Status.HelmChart)
	if _, taken := p.chartTaken(ctx, name); !taken && (!p.options.NoCrossNamespaceRefs || name.Namespace == p.object.Namespace) {
		chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		if err := p.client.Delete(ctx, chart); client.IgnoreNotFound(err) != nil && !apimeta.IsNoMatchError(err) {
			return err
		}
	}
	p.object.Status.HelmChart = ""
	return nil
}

// templateChart returns the HelmChart of spec.chart.
func templateChart(release *api.HelmRelease) *sourcev1.HelmChart {
	template, name := release.Spec.Chart.DeepCopy(), chartOf(release)
	chart := &sourcev1.HelmChart{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmChartKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
		Spec: sourcev1.HelmChartSpec{
			Chart: template.Spec.Chart, Version: template.Spec.Version,
			SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: template.Spec.SourceRef.Kind, Name: template.Spec.SourceRef.Name},
			Interval:  template.GetInterval(release.Spec.Interval), ReconcileStrategy: template.Spec.ReconcileStrategy,
			ValuesFiles: template.Spec.ValuesFiles, IgnoreMissingValuesFiles: template.Spec.IgnoreMissingValuesFiles,
		},
	}
	if verify := template.Spec.Verify; verify != nil {
		chart.Spec.Verify = &sourcev1.HelmChartVerification{Provider: verify.Provider, SecretRef: verify.SecretRef}
	}
	if template.ObjectMeta != nil {
		chart.Labels, chart.Annotations = template.ObjectMeta.Labels, template.ObjectMeta.Annotations
	}
	group := helmv2.GroupVersion.Group
	chart.Labels = labels.Merge(chart.Labels, labels.Set{group + "/namespace": release.Namespace, group + "/name": release.Name})
	return chart
}
