package source

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// fetcher reconciles the sources of one kind that Sluice fetches.
type fetcher struct {
	env  *controller.Env
	kind sourcespec.Kind
	// reported has, by UID, the last run whose failure has had its Event.
	reported *lru.Cache
}

// IsPolled reports whether this process fetches a source at its interval.
func IsPolled(scope controller.Scope, view sourcespec.View) bool {
	if repository, ok := view.Object.(*sourcev1.HelmRepository); ok && isStatic(repository) {
		return false
	}
	return scope.Fetches(view) && !view.Suspended && !controller.IsDeleted(view.Object)
}

func (c *fetcher) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := c.kind.New()
	if err := c.env.Live.Get(ctx, request.NamespacedName, object); err != nil {
		return controller.Requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	view := sourcespec.ViewOf(object)
	if !c.env.Options.Scope.Fetches(view) {
		return reconcile.Result{}, nil
	}
	if controller.IsDeleted(object) {
		// There is nothing to clean up, but Flux may have left its finalizer.
		return controller.Requeue(ctx, 0, c.env.RemoveFinalizer(ctx, object))
	}
	if repository, ok := object.(*sourcev1.HelmRepository); ok && isStatic(repository) {
		return controller.Requeue(ctx, 0, c.clearStatic(ctx, repository))
	}
	known, err := readRecord(ctx, c.env, view)
	status := controller.NewStatus(c.env, object, func(_ context.Context, before sourcespec.Object) error {
		c.emitEvents(view, before, known)
		return nil
	})
	var wait time.Duration
	if err == nil {
		wait, err = c.reconcile(ctx, view, known, status)
		wait = decision.Sooner(wait, c.env.MarkUnserved(ctx, object, known.run))
	}
	err = status.Finish(ctx, err)
	if err == nil {
		c.repeatFailure(view, known)
	}
	return controller.Requeue(ctx, wait, err)
}

func (c *fetcher) reconcile(ctx context.Context, view sourcespec.View, known fetchRecord, status *controller.Status[sourcespec.Object]) (time.Duration, error) {
	markArtifact(view, known, c.env.Options.StorageURL)
	if view.Suspended {
		markOutcome(view, known)
		markSuspended(view)
	}
	request, err := c.observe(ctx, view, known)
	if notReady, ok := errors.AsType[*decision.NotReadyError](err); ok {
		markUnavailable(view, notReady)
		return 0, known.run.Supersede(ctx, notReady.Message)
	}
	if err != nil {
		return 0, err
	}
	if request == nil {
		return 0, known.run.Supersede(ctx, "the source is suspended")
	}
	retry := fetchRetry(status.Saved(), known.run.Last().Time)
	next := nextFetch(known.run.Change(controller.OwnerOf(view.Object), request.inputs), known.run.Last().Event, known.behind,
		decision.Schedule{Interval: view.GetRequeueAfter(), RetryInterval: retry}, time.Now())

	if !view.Suspended {
		controller.ConditionsOf(view.Object).Delete(sourcev1.IncludeUnavailableCondition)
		markOutcome(view, known)
	}
	markNext(view, known, next.Trigger, request.included)
	if next.Trigger == "" {
		return next.After, nil
	}
	if err := status.Save(ctx); err != nil {
		return 0, err
	}
	return controller.WorkerGrace, c.start(ctx, view, known, request.inputs, next.Trigger)
}

// fetchRequest is what a fetch would start with now.
type fetchRequest struct {
	inputs *stages.Payloads
	// included has the artifacts of spec.include.
	included []*meta.Artifact
}

// observe returns a [decision.NotReadyError] if the source needs another that has no artifact, and nil if it is suspended.
func (c *fetcher) observe(ctx context.Context, view sourcespec.View, known fetchRecord) (_ *fetchRequest, err error) {
	input := view.Input
	request := &fetchRequest{inputs: c.env.Engine.NewPayloads()}
	switch {
	case view.Suspended:
		// If the log lacks the artifact, as after a move from Flux, it is fetched once. To resume would bring a newer one.
		pinned, possible := view.Pinned()
		if canTakeOver(c.env, view) {
			pinned = view.Download()
			possible = true
		}
		if known.artifact.Exists() || !possible {
			return nil, nil
		}
		if pinned.Chart != nil {
			pinned.Chart.Repository = repositoryOfPinned(ctx, c.env, pinned.Chart)
			if pinned.Chart.Repository == nil {
				return nil, nil
			}
		}
		input = pinned
	case input.Git != nil:
		input.Git.Includes, request.included, err = resolveIncludes(ctx, c.env, view)
	case input.Chart != nil:
		*input.Chart, err = resolveChart(ctx, c.env, *input.Chart)
	}
	if err != nil {
		return nil, err
	}
	credentials, err := c.withPullSecrets(ctx, view.GetNamespace(), credentialsOf(input))
	return request, errors.Join(err,
		stages.OwnerSlot.Put(ctx, request.inputs, controller.OwnerOf(view.Object)),
		stages.SourceSlot.Put(ctx, request.inputs, input),
		c.env.PutCredentials(ctx, request.inputs, view.GetNamespace(), credentials),
	)
}

func (c *fetcher) start(ctx context.Context, view sourcespec.View, known fetchRecord, inputs *stages.Payloads, trigger decision.Trigger) error {
	earlier := sourcespec.Earlier{
		Shown:     sourcespec.VersionOf(view.GetArtifact()),
		Kept:      known.artifact,
		Failed:    known.run.Failed(),
		Suspended: view.Suspended,
	}
	if err := errors.Join(stages.EarlierSlot.Put(ctx, inputs, earlier), putLastChart(ctx, inputs, view, known.artifact)); err != nil {
		return err
	}
	plan := engine.Plan{Object: controller.KeyOf(refOf(view)), Inputs: inputs, AfterQuiet: known.wasQuiet()}
	return startFetch(ctx, c.env, known.run, plan, trigger)
}
