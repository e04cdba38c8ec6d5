package source

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// takeover downloads the artifact of a suspended source that cannot be fetched again at its revision. It works while
// the controllers are paused beside Flux, since source-controller loses its artifacts when it stops. It writes only to the log.
type takeover struct{ *fetcher }

// NeedsTakeover reports whether only the controller that made a suspended source's artifact still has it.
func NeedsTakeover(view sourcespec.View) bool {
	_, pinnable := view.Pinned()
	return view.Suspended && !pinnable && view.GetArtifact() != nil && view.GetArtifact().URL != ""
}

// canTakeOver leaves out a URL of Sluice's own, whose artifact was lost with a log.
func canTakeOver(env *controller.Env, view sourcespec.View) bool {
	own := env.Options.StorageURL
	return NeedsTakeover(view) && (own == "" || !strings.HasPrefix(view.GetArtifact().URL, own+"/"))
}

func (c takeover) register(mgr manager.Manager) error {
	return controller.NewBuilder(mgr, c.kind.Name+"Takeover").
		For(c.kind.New(), OnNewOffer(c.env)).
		WatchesRawSource(c.env.WatchRuns(c.kind.Name, controller.Itself)).
		Complete(c)
}

func (c takeover) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !c.env.IsPaused() {
		return reconcile.Result{}, nil // the fetcher does the same
	}
	view, err := Get(ctx, c.env, controller.Ref{Kind: c.kind.Name, ObjectKey: request.NamespacedName})
	if err != nil || !c.env.Options.Scope.Fetches(view) || !canTakeOver(c.env, view) {
		return controller.Requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	wait, err := c.download(ctx, view)
	return controller.Requeue(ctx, wait, err)
}

func (c takeover) download(ctx context.Context, view sourcespec.View) (time.Duration, error) {
	known, err := readRecord(ctx, c.env, view)
	if err != nil {
		return 0, err
	}
	if known.artifact.Exists() {
		log.FromContext(ctx).Info("has the artifact of a suspended source", "source", view.String())
		return 0, nil
	}
	if known.run.Failed() {
		log.FromContext(ctx).Info("cannot take over the artifact of a suspended source", "source", view.String(), "why", known.run.Last().Message)
	}
	request, err := c.observe(ctx, view, known)
	if err != nil || request == nil {
		return 0, err
	}
	change := known.run.Change(controller.OwnerOf(view.Object), request.inputs)
	next := nextFetch(change, known.run.Last().Event, known.behind, decision.Schedule{RetryInterval: lastMirrorRetry}, time.Now())
	if next.Trigger == "" {
		return next.After, nil
	}
	return 0, c.start(ctx, view, known, request.inputs, next.Trigger)
}
