package source

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/controller"
)

// Lags reports whether a source is about to get a new artifact: for a new spec or, as a HelmChart, from a new revision.
func Lags(ctx context.Context, env *controller.Env, ref controller.Ref) bool {
	view, err := Get(ctx, env, ref)
	if err != nil || view.Suspended {
		return false
	}
	ready := controller.Ready(view.Object)
	if ready.ObservedGeneration != view.GetGeneration() && !view.Kind.External {
		return true
	}
	chart, isChart := view.Object.(*sourcev1.HelmChart)
	if !isChart || chart.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind || ready.Status == metav1.ConditionFalse {
		return false
	}
	from, err := Get(ctx, env, controller.NewRef(chart.Spec.SourceRef.Kind, chart.Namespace, chart.Spec.SourceRef.Name))
	if err != nil {
		return false
	}
	artifact, _, err := Artifact(ctx, env, from)
	return err == nil && artifact.Revision != chart.Status.ObservedSourceArtifactRevision
}
