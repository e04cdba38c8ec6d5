package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// A source has no retryInterval. A failed fetch backs off between these.
const (
	firstFetchRetry = 2 * time.Second
	lastFetchRetry  = 15 * time.Minute
)

// sources reconciles the sources of one kind that Sluice keeps. Their runs only fetch.
type sources struct {
	access
	kind       string
	storageURL string
}

func (c *sources) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := newSource(c.kind)
	if err := c.live.Get(ctx, request.NamespacedName, object); err != nil || !c.scope.keeps(viewOf(object)) {
		return requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	if !object.GetDeletionTimestamp().IsZero() {
		// There is nothing to clean up, but Flux may have left its finalizer.
		return requeue(ctx, 0, c.editFinalizers(ctx, object, controllerutil.RemoveFinalizer))
	}
	if repository, ok := object.(*sourcev1.HelmRepository); ok && isStatic(repository) {
		return requeue(ctx, 0, c.leaveStatic(ctx, repository))
	}
	saved, _ := object.DeepCopyObject().(sourceObject)
	known, err := c.readSource(ctx, viewOf(object))
	current := &sourcePass{sources: c, source: viewOf(object), saved: saved, known: known}
	var wait time.Duration
	if err == nil {
		wait, err = current.step(ctx)
	}
	if needsOperator(err) {
		current.source.state().failed(meta.ReconciliationFailedReason, clip(err.Error()))
		err = errors.Join(err, current.save(ctx))
	}
	return requeue(ctx, wait, err)
}

// sourcePass is one reconcile of one source.
type sourcePass struct {
	*sources
	source sourceView
	// saved is the source as the cluster has it.
	saved sourceObject
	known fetched
}

func (p *sourcePass) step(ctx context.Context) (time.Duration, error) {
	p.showArtifact()
	if p.source.suspended {
		return p.hold(ctx)
	}
	included, err := p.resolveIncludes(ctx)
	if err == nil {
		err = p.resolveChart(ctx)
	}
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		p.showUnavailable(blocked)
		return 0, errors.Join(p.known.supersede(ctx, blocked.message), p.save(ctx))
	}
	if err != nil {
		return 0, err
	}
	inputs, err := p.newInputs(ctx, p.source.input)
	if err != nil {
		return 0, err
	}
	p.source.state().remove(sourcev1.IncludeUnavailableCondition)
	p.showOutcome()
	return p.advance(ctx, inputs, included)
}

func (p *sourcePass) newInputs(ctx context.Context, source sourcespec.Source) (*stages.Payloads, error) {
	inputs := p.engine.NewPayloads()
	return inputs, errors.Join(
		stages.OwnerSlot.Put(ctx, inputs, ownerOf(p.source)),
		stages.SourceSlot.Put(ctx, inputs, source),
		p.noteCredentials(ctx, p.source.sourceObject, inputs, repositorySecrets(source.Chart)...),
	)
}

// advance saves the status, and starts a fetch if one is due.
func (p *sourcePass) advance(ctx context.Context, inputs *stages.Payloads, included []*meta.Artifact) (time.Duration, error) {
	reason, wait := p.next(inputs)
	switch reason {
	case "", onInterval, onRetry: // a poll that finds nothing writes nothing
		if p.known.endedAs(store.Succeeded) {
			p.source.observe(p.known.details, included)
		}
	default:
		// Most changes of a chart's source are about other charts, and its releases need not see them.
		if reason != onRevision || p.source.kind != sourcev1.HelmChartKind || !p.source.state().isReady() {
			p.source.state().remove(sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition)
			p.source.state().progressing("building artifact", "building artifact")
		}
	}
	if err := p.save(ctx); err != nil || reason == "" {
		return wait, err
	}
	return 0, p.start(ctx, reason, inputs)
}

// next says why a fetch should start now, or else how long that will be.
func (p *sourcePass) next(inputs *stages.Payloads) (trigger, time.Duration) {
	switch reason := p.known.change(ownerOf(p.source), inputs); {
	case reason == onRequest && !p.known.ended():
		return "", 0 // or a stream of pushes would let no fetch finish
	case reason != "":
		return reason, 0
	case p.known.behind:
		return onOldLog, 0
	case p.known.ended():
		return p.known.due(p.source.GetRequeueAfter(), fetchRetry(p.saved, p.known.Last().Time))
	}
	return "", 0
}

// fetchRetry waits as long as the source had been failing, which doubles the wait
// each time with no count to keep. It never exceeds the interval.
func fetchRetry(source sourceObject, failedAt time.Time) time.Duration {
	wait := firstFetchRetry
	if ready := readyOf(source.GetConditions()); ready.Status == metav1.ConditionFalse {
		wait = max(wait, failedAt.Sub(ready.LastTransitionTime.Time))
	}
	return min(wait, lastFetchRetry, cmp.Or(source.GetRequeueAfter(), lastFetchRetry))
}

func (p *sourcePass) start(ctx context.Context, reason trigger, inputs *stages.Payloads) error {
	before := earlier{
		Shown: versionOf(p.source.GetArtifact()), Kept: p.known.artifact,
		Failed: p.known.endedAs(store.Failed), Suspended: p.source.suspended,
	}
	if err := errors.Join(earlierSlot.Put(ctx, inputs, before), p.noteLastChart(ctx, inputs)); err != nil {
		return err
	}
	return p.known.replaceWithFetch(ctx, engine.Plan{Object: keyOf(p.kind, p.source.name()), Inputs: inputs, AfterQuiet: p.known.wasQuiet()}, reason)
}

// replaceWithFetch ends r, and starts a run that only fetches.
func (r *run) replaceWithFetch(ctx context.Context, plan engine.Plan, reason trigger) error {
	if err := r.supersede(ctx, reason.message()); err != nil {
		return err
	}
	plan.Route, plan.Reason, plan.Message = []stages.Name{stages.Fetch}, string(reason), reason.message()
	_, err := r.engine.Start(ctx, plan)
	return err
}

func (p *sourcePass) save(ctx context.Context) error {
	settle(p.source.GetConditions(), p.saved.GetConditions())
	if equality.Semantic.DeepEqual(p.source.sourceObject, p.saved) {
		return nil
	}
	if err := p.client.Status().Update(ctx, p.source.sourceObject); err != nil {
		return err
	}
	p.announce()
	p.saved, _ = p.source.DeepCopyObject().(sourceObject)
	return nil
}
