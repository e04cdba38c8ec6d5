package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Flux's reasons for a HelmChart whose source is not there, or has no artifact.
const (
	sourceUnavailableReason = "SourceUnavailable"
	noSourceArtifactReason  = "NoSourceArtifact"
)

func repositoryOf(object *sourcev1.HelmRepository) sourcespec.HelmRepository {
	return sourcespec.HelmRepository{Namespace: object.Namespace, Spec: object.Spec}
}

func isStatic(object *sourcev1.HelmRepository) bool {
	return object.Spec.Type == sourcev1.HelmRepositoryTypeOCI
}

// leaveStatic empties the status of a HelmRepository of type oci, which only
// holds settings for its charts. With the CRD's default status it would never be healthy.
func (c *sources) leaveStatic(ctx context.Context, object *sourcev1.HelmRepository) error {
	if err := c.editFinalizers(ctx, object, controllerutil.RemoveFinalizer); err != nil || object.Status.ObservedGeneration == 0 {
		return err
	}
	object.Status = sourcev1.HelmRepositoryStatus{}
	return client.IgnoreNotFound(c.client.Status().Update(ctx, object))
}

// chartSourceOf finds a chart's source as Flux does, which sees none in another shard.
func (p *sourcePass) chartSourceOf(ctx context.Context, chart *sourcespec.Chart) (sourceView, error) {
	ref := chart.Spec.SourceRef
	source, err := p.cachedSource(ctx, ref.Kind, client.ObjectKey{Namespace: chart.Namespace, Name: ref.Name})
	if apierrors.IsNotFound(err) || err == nil && !p.scope.keeps(source) {
		err = &obstacle{sourceUnavailableReason, fmt.Sprintf("failed to get source: %s '%s' not found", ref.Kind, ref.Name)}
	}
	return source, err
}

// resolveChart adds to a HelmChart's input what its source offers, or returns an [obstacle].
func (p *sourcePass) resolveChart(ctx context.Context) error {
	chart := p.source.input.Chart
	if chart == nil {
		return nil
	}
	source, err := p.chartSourceOf(ctx, chart)
	if err != nil {
		return err
	}
	if repository, ok := source.sourceObject.(*sourcev1.HelmRepository); ok {
		if chart.Repository = new(repositoryOf(repository)); isStatic(repository) {
			return nil
		}
	} else if chart.Repositories, err = p.repositoriesIn(ctx, chart.Namespace); err != nil {
		return err
	}
	artifact, _, err := p.offered(ctx, source)
	if _, blocked := errors.AsType[*obstacle](err); blocked {
		return awaiting(source)
	}
	chart.From = &artifact
	return err
}

// awaiting is no failure while the source's first fetch is under way, as when one commit brings both.
func awaiting(source sourceView) *obstacle {
	why := "it is suspended"
	if ready := readyOf(source.GetConditions()); ready.Status == metav1.ConditionFalse {
		why = ready.Message
	} else if !source.suspended || isComing(source) {
		return fetching(source)
	}
	return &obstacle{noSourceArtifactReason, clip(fmt.Sprintf("no artifact available for %s source '%s': %s", source.kind, source.GetName(), why))}
}

// repositoriesIn lists those that may serve a chart's dependencies, in order of name.
func (p *sourcePass) repositoriesIn(ctx context.Context, namespace string) (repositories []sourcespec.HelmRepository, err error) {
	var list sourcev1.HelmRepositoryList
	err = p.client.List(ctx, &list, client.InNamespace(namespace))
	slices.SortFunc(list.Items, func(a, b sourcev1.HelmRepository) int { return strings.Compare(a.Name, b.Name) })
	for _, repository := range list.Items {
		if p.scope.selects(&repository) {
			repositories = append(repositories, repositoryOf(&repository))
		}
	}
	return repositories, err
}

// repositorySecrets are those of the HelmRepository that a chart comes from, if it does.
func repositorySecrets(chart *sourcespec.Chart) []reference {
	if chart == nil || chart.Repository == nil {
		return nil
	}
	return credentialsOf(&sourcev1.HelmRepository{Spec: chart.Repository.Spec})
}

// noteLastChart lets a run keep the chart that the present spec has given already.
func (p *sourcePass) noteLastChart(ctx context.Context, inputs *stages.Payloads) error {
	kept := p.known.artifact
	if kept.Chart.Name == "" || kept.Generation != p.source.GetGeneration() {
		return nil
	}
	return stages.LastChartSlot.Put(ctx, inputs, sourcespec.LastChart{
		Artifact: filetree.Artifact{Revision: kept.Revision, Tree: kept.Tree},
		Details:  sourcespec.SourceDetails{Archive: kept.Layer, Chart: kept.Chart},
	})
}

// pinnedChart asks for the very version in the status. Only a repository keeps old ones.
func pinnedChart(object *sourcev1.HelmChart, artifact *meta.Artifact) (sourcespec.Source, bool) {
	chart := &sourcespec.Chart{Namespace: object.Namespace, Spec: object.Spec}
	chart.Spec.Chart, chart.Spec.Version = object.Status.ObservedChartName, artifact.Revision
	version, metadata, _ := strings.Cut(artifact.Revision, "+")
	if generation, err := strconv.ParseInt(metadata, 10, 64); err == nil && len(object.Spec.ValuesFiles) > 0 {
		chart.Spec.Version, chart.Generation = version, generation
	}
	return sourcespec.Source{Chart: chart}, object.Spec.SourceRef.Kind == sourcev1.HelmRepositoryKind && chart.Spec.Chart != ""
}

// resolvePinned adds a pinned chart's repository, but not its index: the repository may be suspended too.
func (p *sourcePass) resolvePinned(ctx context.Context, chart *sourcespec.Chart) (found bool) {
	source, err := p.chartSourceOf(ctx, chart)
	repository, found := source.sourceObject.(*sourcev1.HelmRepository)
	if found = found && err == nil; found {
		chart.Repository = new(repositoryOf(repository))
	}
	return found
}

// watchChartSources wakes a HelmChart for its source's artifact, and for its spec and Secrets, which are all that a static one has.
func (c *sources) watchChartSources(ctx context.Context, mgr manager.Manager, control *builder.Builder) (err error) {
	type news struct {
		offer
		generation int64
	}
	for _, kind := range []string{sourcev1.HelmRepositoryKind, sourcev1.GitRepositoryKind, sourcev1.BucketKind} {
		err = errors.Join(err, index(ctx, mgr, &sourcev1.HelmChart{}, bySource+kind, func(chart *sourcev1.HelmChart) []client.ObjectKey {
			return ofKind(kind, kindName{chart.Spec.SourceRef.Kind, client.ObjectKey{Namespace: chart.Namespace, Name: chart.Spec.SourceRef.Name}})
		}))
		charts := func(ctx context.Context, source client.Object) []reconcile.Request {
			return c.indexed(ctx, &sourcev1.HelmChartList{}, bySource+kind, source)
		}
		control.Watches(newSource(kind), handler.EnqueueRequestsFromMapFunc(charts), onChangeOf(func(source sourceObject) news {
			return news{c.offerOf(source), source.GetGeneration()}
		}))
	}
	control.WatchesMetadata(metadataOf(secretKind), handler.EnqueueRequestsFromMapFunc(c.chartsBehind))
	return err
}

// chartsBehind finds the HelmCharts whose repository names a Secret.
func (c *sources) chartsBehind(ctx context.Context, secret client.Object) (charts []reconcile.Request) {
	for _, found := range c.indexed(ctx, &sourcev1.HelmRepositoryList{}, secretKind, secret) {
		repository := &sourcev1.HelmRepository{ObjectMeta: metav1.ObjectMeta{Namespace: found.Namespace, Name: found.Name}}
		charts = append(charts, c.indexed(ctx, &sourcev1.HelmChartList{}, bySource+sourcev1.HelmRepositoryKind, repository)...)
	}
	return charts
}
