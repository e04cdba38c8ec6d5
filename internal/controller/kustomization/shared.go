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
	// rendered is the run's render, as the log had it at the time read.
	rendered store.Entry
	read     time.Time
}

// rereadAfter lets the members of a wave share one read of the log. Retention may drop the run later.
const rereadAfter = 5 * time.Second

// find returns the render, or says whether it is under way. The caller holds the mutex.
func (s *sharedRender) find(ctx context.Context, env *controller.Env) (rendered store.Entry, isUnderWay bool, _ error) {
	if s.rendered.Run == s.run && time.Since(s.read) < rereadAfter {
		return s.rendered, false, nil
	}
	events, err := env.Engine.Log.Run(ctx, s.run)
	if errors.Is(err, store.ErrNoRun) {
		return store.Entry{}, false, nil
	}
	if err != nil {
		return store.Entry{}, false, err
	}
	run := env.RunOf(events...)
	rendered, found := run.Render()
	s.rendered = rendered
	s.read = time.Now()
	return rendered, !found && !run.Ended(), nil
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
	unlock := sync.OnceFunc(shared.mutex.Unlock)
	defer unlock()
	// Keys and the store itself may have changed, so a render is good for one interval, and not for a request.
	trigger := decision.Trigger(plan.Reason)
	if time.Since(shared.started) < k.Spec.Interval.Duration && trigger != decision.Requested && trigger != decision.Retry {
		rendered, isUnderWay, err := shared.find(ctx, env)
		if err != nil {
			return 0, err
		}
		if rendered.Sequence != 0 {
			unlock()
			return quietFor, run.StartNext(ctx, plan.Reusing(rendered), controller.OwnerOf(k))
		}
		if isUnderWay {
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
