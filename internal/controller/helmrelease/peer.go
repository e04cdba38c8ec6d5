package helmrelease

import (
	"context"
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// LastRender answers [prune.Snapshot.ReleaseRender].
func LastRender(ctx context.Context, env *controller.Env, release *api.HelmRelease) ([]stages.ChartObject, error) {
	entry, err := env.Engine.Log.LastCallFor(ctx, controller.ApplierOf(release).Key, string(stages.Gate))
	if err != nil {
		return nil, err
	}
	run := env.RunOf(entry)
	owner, _, err := controller.Payload(ctx, run, stages.OwnerSlot)
	if err != nil || owner.UID != release.UID || owner.Deleting {
		return nil, err
	}
	objects, err := stages.ReadChartObjects(ctx, run.Payloads())
	if store.Lost(err) {
		return nil, nil
	}
	return append([]stages.ChartObject{}, objects...), err // a render of nothing is a render
}

// Progress answers [prune.Snapshot.ReleaseProgress].
func Progress(ctx context.Context, env *controller.Env, release *api.HelmRelease) (prune.Progress, error) {
	var chart syncedChart
	behind := controller.Ready(release).ObservedGeneration != release.Generation || chartLags(ctx, env, release)
	if release.Spec.Chart != nil {
		chart.object = &sourcev1.HelmChart{}
		err := env.Client.Get(ctx, controller.ChartOf(release).ObjectKey, chart.object)
		if client.IgnoreNotFound(err) != nil {
			return prune.Stuck, err
		}
		if apierrors.IsNotFound(err) && !behind && controller.Ready(release).Status == metav1.ConditionFalse {
			return prune.Stuck, nil // the HelmChart could not be made
		}
		behind = behind || err != nil
	}
	run, err := env.NewestRun(ctx, controller.ApplierOf(release).Key)
	if err != nil {
		return prune.Stuck, err
	}
	if !behind {
		inputs := gatherInputs(ctx, env, release.DeepCopy(), run, chart)
		switch notReady, isNotReady := errors.AsType[*decision.NotReadyError](inputs.Err); {
		case isNotReady && !notReady.InProgress():
			return prune.Stuck, nil
		case !isNotReady && inputs.Err != nil:
			return prune.Stuck, inputs.Err
		default:
			behind = isNotReady || run.Change(controller.OwnerOf(release), inputs.Payloads) != ""
		}
	}
	return progressOf(run, behind), nil
}

// progressOf takes the newest run, and whether the release has other inputs by now.
func progressOf(run *controller.Run, behind bool) prune.Progress {
	_, rendered := run.Render()
	switch {
	case behind && run.Phase() == decision.Writing:
		return prune.Applying
	case behind:
		return prune.Rendering
	case rendered || run.Trigger() == decision.Interval:
		return prune.Settled
	case run.Failed() || run.Trigger() == decision.Retry:
		return prune.Stuck
	}
	return prune.Rendering
}
