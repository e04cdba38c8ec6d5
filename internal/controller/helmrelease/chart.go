package helmrelease

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
)

// chartManager is Flux's field manager, so that a field which helm-controller set in a HelmChart goes when the spec drops it.
const chartManager = "helm-controller"

// syncedChart is the outcome of making the HelmChart of spec.chart.
type syncedChart struct {
	// object is nil if the release has spec.chartRef.
	object *sourcev1.HelmChart
	// err may be a [decision.NotReadyError].
	err error
}

// syncChart makes the cluster's HelmChart that of spec.chart, or removes it, and notes that in the status.
// It returns the HelmChart as the API server has it now, which the cache may not yet.
func syncChart(ctx context.Context, env *controller.Env, release *api.HelmRelease) (*sourcev1.HelmChart, error) {
	name := controller.ChartOf(release).ObjectKey
	if release.Spec.Chart == nil || release.Status.HelmChart != name.String() {
		if err := removeChart(ctx, env, release); err != nil {
			return nil, err
		}
	}
	if release.Spec.Chart == nil {
		return nil, nil
	}
	cannotMake := func(why string) error {
		return &decision.NotReadyError{Reason: helmv2.ArtifactFailedReason, Message: controller.Clip(fmt.Sprintf("cannot make the HelmChart '%s': %s", name, why))}
	}
	if other, taken := otherOwner(ctx, env, release, name); taken {
		return nil, cannotMake(fmt.Sprintf("the HelmRelease '%s' has one of that name", other))
	}
	chart := chartFromTemplate(release)
	switch err := env.Apply(ctx, chart, chartManager); {
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
		return nil, cannotMake(err.Error())
	case err != nil:
		return nil, err
	}
	release.Status.HelmChart = name.String()
	return chart, nil
}

// otherOwner finds another HelmRelease that has made the HelmChart. Flux joins
// namespace and name with a dash, so a-b/c and a/b-c ask for the same HelmChart.
func otherOwner(ctx context.Context, env *controller.Env, release *api.HelmRelease, name client.ObjectKey) (owner client.ObjectKey, found bool) {
	chart := &sourcev1.HelmChart{}
	if env.Client.Get(ctx, name, chart) != nil {
		return owner, false
	}
	group := helmv2.GroupVersion.Group
	owner = client.ObjectKey{Namespace: chart.Labels[group+"/namespace"], Name: chart.Labels[group+"/name"]}
	other := &api.HelmRelease{}
	if owner == client.ObjectKeyFromObject(release) || env.Client.Get(ctx, owner, other) != nil {
		return owner, false
	}
	return owner, other.Spec.Chart != nil && controller.ChartOf(other).ObjectKey == name
}

// removeChart deletes the HelmChart that the status names, unless it is another release's or in a forbidden namespace.
func removeChart(ctx context.Context, env *controller.Env, release *api.HelmRelease) error {
	if release.Status.HelmChart == "" {
		return nil
	}
	ref := controller.Ref{Kind: sourcev1.HelmChartKind, ObjectKey: controller.ParseKey(release.Status.HelmChart)}
	if _, taken := otherOwner(ctx, env, release, ref.ObjectKey); !taken && env.Options.CheckSourceAccess(release.Namespace, ref) == nil {
		chart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
		if err := env.Client.Delete(ctx, chart); client.IgnoreNotFound(err) != nil && !apimeta.IsNoMatchError(err) {
			return err
		}
	}
	release.Status.HelmChart = ""
	return nil
}

func chartFromTemplate(release *api.HelmRelease) *sourcev1.HelmChart {
	template := release.Spec.Chart.DeepCopy()
	ref := controller.ChartOf(release)
	chart := &sourcev1.HelmChart{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmChartKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
		Spec: sourcev1.HelmChartSpec{
			Chart:                    template.Spec.Chart,
			Version:                  template.Spec.Version,
			SourceRef:                sourcev1.LocalHelmChartSourceReference{Kind: template.Spec.SourceRef.Kind, Name: template.Spec.SourceRef.Name},
			Interval:                 template.GetInterval(release.Spec.Interval),
			ReconcileStrategy:        template.Spec.ReconcileStrategy,
			ValuesFiles:              template.Spec.ValuesFiles,
			IgnoreMissingValuesFiles: template.Spec.IgnoreMissingValuesFiles,
		},
	}
	if verify := template.Spec.Verify; verify != nil {
		chart.Spec.Verify = &sourcev1.HelmChartVerification{Provider: verify.Provider, SecretRef: verify.SecretRef}
	}
	if template.ObjectMeta != nil {
		chart.Labels = template.ObjectMeta.Labels
		chart.Annotations = template.ObjectMeta.Annotations
	}
	group := helmv2.GroupVersion.Group
	chart.Labels = labels.Merge(chart.Labels, labels.Set{group + "/namespace": release.Namespace, group + "/name": release.Name})
	return chart
}
