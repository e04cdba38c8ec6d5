package kustomization

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// sharedRenders lets the members of a Fleet whose inputs are equal render once.
// After a restart, the first of them renders again.
type sharedRenders struct {
	mutex    sync.Mutex
	byInputs *lru.Cache
}

// sharedRender is the run that renders one set of inputs.
type sharedRender struct {
	// mutex is held from finding that no run renders the inputs until one does.
	mutex   sync.Mutex
	run     string
	started time.Time
}

func (s *sharedRenders) of(inputs [sha256.Size]byte) *sharedRender {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	cached, _ := s.byInputs.Get(inputs)
	shared, found := cached.(*sharedRender)
	if !found {
		shared = &sharedRender{}
		s.byInputs.Add(inputs, shared)
	}
	return shared
}

// start starts a member's next run, which reuses an equal render if there is one. While
// such a render is under way it starts nothing. It returns when to reconcile again.
func (s *sharedRenders) start(ctx context.Context, env *controller.Env, k *api.Kustomization, run *controller.Run, plan engine.Plan) (time.Duration, error) {
	key, err := sharingKey(ctx, plan)
	if err != nil {
		return 0, err
	}
	shared := s.of(key)
	shared.mutex.Lock()
	defer shared.mutex.Unlock()
	// Keys and the store itself may have changed, so a render is good for one interval, and not for a request.
	trigger := decision.Trigger(plan.Reason)
	if time.Since(shared.started) < k.Spec.Interval.Duration && trigger != decision.Requested && trigger != decision.Retry {
		events, err := env.Engine.Log.Run(ctx, shared.run)
		if err != nil && !errors.Is(err, store.ErrNoRun) {
			return 0, err
		}
		other := env.RunOf(events...)
		if rendered, found := other.Render(); found {
			return quietFor, run.StartNext(ctx, plan.Reusing(rendered), controller.OwnerOf(k))
		}
		if events != nil && !other.Ended() {
			if time.Since(shared.started) > quietFor {
				markBuilding(k, plan.Revision, trigger) // the member has no run yet whose progress would show
			}
			return controller.PollAfter(shared.started), nil
		}
	}
	if err := run.StartNext(ctx, plan, controller.OwnerOf(k)); err != nil {
		return 0, err
	}
	shared.run = run.ID()
	shared.started = run.First().Time
	return quietFor, nil
}

// sharingKey is a digest of all that decides a member's render. Its cluster does not.
func sharingKey(ctx context.Context, plan engine.Plan) ([sha256.Size]byte, error) {
	spec, err := stages.SpecSlot.Get(ctx, plan.Inputs)
	if err != nil {
		return [sha256.Size]byte{}, err
	}
	inputs := plan.Object.Namespace + stages.SourceSlot.Digest(plan.Inputs) + stages.RemotesSlot.Digest(plan.Inputs) +
		stages.VariablesSlot.Digest(plan.Inputs) + stages.OriginsSlot.Digest(plan.Inputs)
	return sha256.Sum256(append(fleet.RenderKey(spec), inputs...)), nil
}
