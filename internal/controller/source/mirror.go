package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// lastMirrorRetry is how long Flux waits for an artifact that it cannot download.
const lastMirrorRetry = 30 * time.Second

// mirror downloads the artifacts of the sources of one kind that another
// controller fetches, once for all their users. It never writes to a source.
type mirror struct {
	env  *controller.Env
	kind sourcespec.Kind
}

// MirrorKind returns the kind under which the log has the downloads of another controller's artifacts.
func MirrorKind(kind string) string { return kind + store.MirrorSuffix }

func (c *mirror) register(mgr manager.Manager) error {
	used := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, user client.Object) []reconcile.Request {
		return controller.Requests(controller.KeysOfKind(c.kind.Name, controller.ApplierOf(user).Source)...)
	})
	control := controller.NewBuilder(mgr, MirrorKind(c.kind.Name)).
		For(c.kind.New(), OnNewOffer(c.env)).
		WatchesRawSource(c.env.WatchRuns(MirrorKind(c.kind.Name), controller.Itself))
	for _, kind := range c.env.Options.Scope.ApplierKinds() {
		control.Watches(controller.NewApplier(kind), used, c.env.OnRequest())
	}
	return control.Complete(c.env.Pausable(c))
}

func (c *mirror) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	wait, err := c.reconcile(ctx, controller.Ref{Kind: c.kind.Name, ObjectKey: request.NamespacedName})
	return controller.Requeue(ctx, wait, client.IgnoreNotFound(err))
}

func (c *mirror) reconcile(ctx context.Context, ref controller.Ref) (time.Duration, error) {
	view, err := Get(ctx, c.env, ref)
	if err != nil || c.env.Options.Scope.Fetches(view) || view.GetArtifact() == nil {
		return 0, err
	}
	if used, err := c.isUsed(ctx, view, ref); !used {
		return 0, err
	}
	download, err := observeDownload(ctx, c.env, view)
	if err != nil {
		return 0, err
	}
	// The artifact's age doubles with each failure, and so does the wait.
	last := download.run.Last()
	age := last.Time.Sub(view.GetArtifact().LastUpdateTime.Time)
	schedule := decision.Schedule{RetryInterval: min(max(age, firstFetchRetry), lastMirrorRetry)}
	next := nextFetch(download.change, last.Event, false, schedule, time.Now())
	if next.Trigger == "" {
		return next.After, nil
	}
	return 0, startFetch(ctx, c.env, download.run, download.plan, next.Trigger)
}

func (c *mirror) isUsed(ctx context.Context, view sourcespec.View, ref controller.Ref) (bool, error) {
	// A prune compares such a chart with its source, also if helm-controller has the release.
	if chart := view.Input.Chart; chart != nil && chart.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		return true, nil
	}
	for _, kind := range c.env.Options.Scope.ApplierKinds() {
		users, err := c.env.ListCached(ctx, controller.NewApplierList(kind), client.MatchingFields{controller.BySource + ref.Kind: ref.ObjectKey.String()})
		used := slices.ContainsFunc(users, func(user client.Object) bool { return c.env.Options.Scope.Selects(user) })
		if used || err != nil {
			return used, err
		}
	}
	return false, nil
}

// download compares a mirror's newest run with the one that would start now.
type download struct {
	run    *controller.Run
	plan   engine.Plan
	change decision.Trigger
}

func observeDownload(ctx context.Context, env *controller.Env, view sourcespec.View) (download, error) {
	key := controller.KeyOf(controller.NewRef(MirrorKind(view.Kind.Name), view.GetNamespace(), view.GetName()))
	run, err := env.NewestRun(ctx, key)
	if err != nil {
		return download{}, err
	}
	plan := engine.Plan{Object: key, Inputs: env.Engine.NewPayloads(), AfterQuiet: run.Failed() && run.Repeated()}
	owner := stages.Owner{UID: view.GetUID()}
	err = errors.Join(
		stages.OwnerSlot.Put(ctx, plan.Inputs, owner),
		stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Tarball: new(sourcespec.TarballOf(view.GetArtifact()))}),
	)
	return download{run: run, plan: plan, change: run.Change(owner, plan.Inputs)}, err
}

// mirroredTree returns the tree of the artifact that a source shows now, or a [decision.NotReadyError].
func mirroredTree(ctx context.Context, env *controller.Env, view sourcespec.View) (string, error) {
	download, err := observeDownload(ctx, env, view)
	switch {
	case err != nil:
		return "", err
	case download.change == "" && download.run.Succeeded():
		return stages.TreeSlot.Digest(download.run.Payloads()), nil
	case download.change == "" && download.run.Failed():
		return "", &decision.NotReadyError{Reason: meta.ArtifactFailedReason, Message: download.run.Last().Message}
	}
	return "", Fetching(view)
}
