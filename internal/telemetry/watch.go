package telemetry

import (
	"context"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/labels"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// Watch keeps the metrics of the objects in scope current until ctx ends. Runs
// end in any process, so it reads their times from the log.
func (o *Objects) Watch(ctx context.Context, informers cache.Informers, scope controller.Scope, log *store.Log, logger *zap.Logger) error {
	kinds := []client.Object{&api.Kustomization{}, &fleet.Fleet{}}
	if !scope.FluxSources {
		for _, kind := range sourcespec.Kinds() {
			if !kind.External {
				kinds = append(kinds, kind.New())
			}
		}
	}
	if scope.Helm {
		kinds = append(kinds, &api.HelmRelease{})
	}
	for _, kind := range kinds {
		informer, err := informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(o.handler(scope.Selector)); err != nil {
			return err
		}
	}
	stop, err := log.FollowCallsFor(ctx, bus.Key{}, store.End, func(last store.Entry, err error) {
		if err == nil && last.Outcome != store.Superseded {
			err = o.timeRun(ctx, log, last)
		}
		if err != nil && ctx.Err() == nil {
			logger.Warn("cannot time a run", zap.Error(err))
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	<-ctx.Done()
	return nil
}

func (o *Objects) handler(selector labels.Selector) toolscache.ResourceEventHandler {
	update := func(item any, exists bool) {
		if missed, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
			item = missed.Obj
		}
		object, _ := item.(client.Object)
		now := stateOf(object)
		id := objectID{now.kind.Kind, object.GetName(), object.GetNamespace()}
		if exists && selector.Matches(labels.Set(object.GetLabels())) {
			o.set(id, now)
		} else {
			o.forget(id)
		}
	}
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { update(item, true) },
		UpdateFunc: func(_, item any) { update(item, true) },
		DeleteFunc: func(item any) { update(item, false) },
	}
}

// timeRun records a run's duration. It leaves out the gate, because Flux does not count the wait for a dependency either.
func (o *Objects) timeRun(ctx context.Context, log *store.Log, last store.Entry) error {
	run, err := log.RunOf(ctx, last)
	if err != nil {
		return err
	}
	gate, _ := run.Stage(string(stages.Gate))
	took := last.Time.Sub(run.First().Time) - gate.Took
	o.observe(objectID{last.Object.Kind, last.Object.Name, last.Object.Namespace}, max(took, 0))
	return nil
}
