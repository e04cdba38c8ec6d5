package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Flux's reasons for a HelmChart whose source is not there, or has no artifact.
const (
	sourceUnavailableReason = "SourceUnavailable"
	noSourceArtifactReason  = "NoSourceArtifact"
)

// isStatic reports whether a HelmRepository only holds settings for its charts, and has no index to fetch.
func isStatic(repository *sourcev1.HelmRepository) bool {
	return repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI
}

// clearStatic empties the status of a static repository. With the CRD's default status it would never be healthy.
func (c *fetcher) clearStatic(ctx context.Context, repository *sourcev1.HelmRepository) error {
	if err := c.env.RemoveFinalizer(ctx, repository); err != nil || repository.Status.ObservedGeneration == 0 {
		return err
	}
	repository.Status = sourcev1.HelmRepositoryStatus{}
	return client.IgnoreNotFound(c.env.Client.Status().Update(ctx, repository))
}

func chartSourceOf(namespace string, spec sourcev1.HelmChartSpec) controller.Ref {
	return controller.NewRef(spec.SourceRef.Kind, namespace, spec.SourceRef.Name)
}

// resolveChart returns the chart with what its source offers, or a [decision.NotReadyError].
func resolveChart(ctx context.Context, env *controller.Env, chart sourcespec.Chart) (sourcespec.Chart, error) {
	ref := chartSourceOf(chart.Namespace, chart.Spec)
	from, found, err := getFetched(ctx, env, ref)
	if err != nil {
		return chart, err
	}
	if !found {
		return chart, decision.NotReady(sourceUnavailableReason, "failed to get source: %s '%s' not found", ref.Kind, ref.Name)
	}
	if repository, ok := from.Object.(*sourcev1.HelmRepository); ok {
		chart.Repository = from.Input.HelmRepository
		if isStatic(repository) {
			return chart, nil
		}
	} else {
		chart.Repositories, err = repositoriesIn(ctx, env, chart.Namespace)
		if err != nil {
			return chart, err
		}
	}
	artifact, _, err := Artifact(ctx, env, from)
	if _, notReady := errors.AsType[*decision.NotReadyError](err); notReady {
		return chart, noArtifactYet(env, from)
	}
	chart.From = &artifact
	return chart, err
}

// noArtifactYet is no failure while the source's first fetch is under way, as when one commit brings both objects.
func noArtifactYet(env *controller.Env, from sourcespec.View) *decision.NotReadyError {
	why := "it is suspended"
	if ready := controller.Ready(from.Object); ready.Status == metav1.ConditionFalse {
		why = ready.Message
	} else if !from.Suspended || willBeRefetched(env, from) {
		return Fetching(from)
	}
	message := fmt.Sprintf("no artifact available for %s source '%s': %s", from.Kind.Name, from.GetName(), why)
	return &decision.NotReadyError{Reason: noSourceArtifactReason, Message: controller.Clip(message)}
}

// repositoriesIn lists the repositories that may serve a chart's dependencies, in order of name.
func repositoriesIn(ctx context.Context, env *controller.Env, namespace string) (repositories []sourcespec.HelmRepository, err error) {
	var list sourcev1.HelmRepositoryList
	err = env.Client.List(ctx, &list, client.InNamespace(namespace))
	slices.SortFunc(list.Items, func(a, b sourcev1.HelmRepository) int { return strings.Compare(a.Name, b.Name) })
	for _, repository := range list.Items {
		if env.Options.Scope.Selects(&repository) {
			repositories = append(repositories, sourcespec.RepositoryOf(&repository))
		}
	}
	return repositories, err
}

// repositoryOfPinned returns a pinned chart's repository, or nil. It leaves out the index, since the repository may be suspended too.
func repositoryOfPinned(ctx context.Context, env *controller.Env, chart *sourcespec.Chart) *sourcespec.HelmRepository {
	from, found, _ := getFetched(ctx, env, chartSourceOf(chart.Namespace, chart.Spec))
	if !found {
		return nil
	}
	return from.Input.HelmRepository
}

// putLastChart lets a run keep the chart that the present spec has given already.
func putLastChart(ctx context.Context, inputs *stages.Payloads, view sourcespec.View, kept sourcespec.StoredArtifact) error {
	if kept.Chart.Name == "" || kept.Generation != view.GetGeneration() {
		return nil
	}
	return stages.LastChartSlot.Put(ctx, inputs, sourcespec.LastChart{
		Artifact: filetree.Artifact{Revision: kept.Revision, Tree: kept.Tree},
		Details:  sourcespec.SourceDetails{Archive: kept.Layer, Chart: kept.Chart},
	})
}

// watchChartSources reconciles a HelmChart when its source's artifact changes, or that
// source's spec or Secrets, which are all that a static repository has.
func (c *fetcher) watchChartSources(ctx context.Context, mgr manager.Manager, control *builder.Builder) error {
	type offerAndSpec struct {
		offer      Offer
		generation int64
	}
	onChange := controller.OnChangeOf(func(object sourcespec.Object) offerAndSpec {
		return offerAndSpec{offer: OfferOf(c.env, object), generation: object.GetGeneration()}
	})
	chartsOf := map[string]handler.MapFunc{}
	for _, name := range []string{sourcev1.HelmRepositoryKind, sourcev1.GitRepositoryKind, sourcev1.BucketKind} {
		charts, err := c.env.Index(ctx, mgr, &sourcev1.HelmChart{}, controller.BySource+name, func(object client.Object) []client.ObjectKey {
			chart, _ := object.(*sourcev1.HelmChart)
			return controller.KeysOfKind(name, chartSourceOf(chart.Namespace, chart.Spec))
		})
		if err != nil {
			return err
		}
		chartsOf[name] = charts
		kind, _ := sourcespec.KindNamed(name)
		control.Watches(kind.New(), handler.EnqueueRequestsFromMapFunc(charts), onChange)
	}
	chartsBehind := func(ctx context.Context, secret client.Object) (charts []reconcile.Request) {
		naming := client.MatchingFields{controller.SecretKind: client.ObjectKeyFromObject(secret).String()}
		for _, found := range c.env.ListRequests(ctx, &sourcev1.HelmRepositoryList{}, naming) {
			repository := &sourcev1.HelmRepository{ObjectMeta: metav1.ObjectMeta{Namespace: found.Namespace, Name: found.Name}}
			charts = append(charts, chartsOf[sourcev1.HelmRepositoryKind](ctx, repository)...)
		}
		return charts
	}
	control.WatchesMetadata(controller.MetadataOf(controller.SecretKind), handler.EnqueueRequestsFromMapFunc(chartsBehind))
	return nil
}
