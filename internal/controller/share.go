package controller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// sharedRenders lets the members of a Fleet whose inputs are equal render once.
// It is only a shortcut: after a restart, the first of them renders again.
type sharedRenders struct {
	mu       sync.Mutex
	byInputs *lru.Cache
}

// sharedRender is the run that renders one set of inputs.
type sharedRender struct {
	// mu is held from the finding that no run renders them until one does.
	mu    sync.Mutex
	run   string
	began time.Time
}

func (s *sharedRenders) of(inputs [sha256.Size]byte) *sharedRender {
	s.mu.Lock()
	defer s.mu.Unlock()
	cached, _ := s.byInputs.Get(inputs)
	shared, found := cached.(*sharedRender)
	if !found {
		shared = &sharedRender{}
		s.byInputs.Add(inputs, shared)
	}
	return shared
}

// launch starts the run of plan. A member takes over an equal render, or else
// returns how long to wait for one that is under way.
func (p *pass) launch(ctx context.Context, plan engine.Plan) (first store.Entry, wait time.Duration, err error) {
	if err := p.run.creditPlugins(ctx, ownerOf(p.object), &plan); err != nil {
		return first, 0, err
	}
	if p.object.Spec.Member == nil || !slices.Contains(plan.Route, stages.Build) {
		first, err := p.engine.Start(ctx, plan)
		return first, quietFor, err
	}
	key, err := renderKey(ctx, plan)
	if err != nil {
		return first, 0, err
	}
	shared := p.shared.of(key)
	shared.mu.Lock()
	defer shared.mu.Unlock()
	// Keys, remote bases and the store itself may have changed, so a render is good for one interval, and not for a request.
	if time.Since(shared.began) < p.object.Spec.Interval.Duration && trigger(plan.Reason) != onRequest && trigger(plan.Reason) != onRetry {
		events, err := p.engine.Log.Run(ctx, shared.run)
		if err != nil && !errors.Is(err, store.ErrNoRun) {
			return first, 0, err
		}
		other := &run{Run: events}
		if rendered, found := other.rendering(); found {
			first, err := p.engine.Start(ctx, takingOver(plan, rendered))
			return first, quietFor, err
		}
		if events != nil && !other.ended() {
			return first, glanceAfter(shared.began), nil
		}
	}
	first, err = p.engine.Start(ctx, plan)
	if err == nil {
		shared.run, shared.began = first.Run, first.Time
	}
	return first, quietFor, err
}

// renderKey is a digest of all that decides a member's render. Its cluster does not.
func renderKey(ctx context.Context, plan engine.Plan) ([sha256.Size]byte, error) {
	spec, err := stages.SpecSlot.Get(ctx, plan.Inputs)
	if err != nil {
		return [sha256.Size]byte{}, err
	}
	spec.Kustomization.KubeConfig, spec.Kustomization.Member = nil, &api.Membership{Fleet: spec.Kustomization.Member.Fleet}
	encoded, err := json.Marshal(spec)
	inputs := plan.Object.Namespace + stages.SourceSlot.Digest(plan.Inputs) + stages.VariablesSlot.Digest(plan.Inputs) + stages.OriginsSlot.Digest(plan.Inputs)
	return sha256.Sum256(append(encoded, inputs...)), err
}

// takingOver returns plan with the outputs of rendered in place of the stages that make them.
func takingOver(plan engine.Plan, rendered store.Entry) engine.Plan {
	own := plan.Inputs.Digests
	plan.Inputs = withoutCircumstances(stages.NewPayloads(plan.Inputs.Content, rendered.Payloads))
	maps.Copy(plan.Inputs.Digests, own)
	plan.Route, plan.Reuses = plan.Route[slices.Index(plan.Route, stages.Gate):], rendered.Run
	return plan
}

// withoutCircumstances takes from a render the inputs that tell how its cluster stood.
func withoutCircumstances(payloads *stages.Payloads) *stages.Payloads {
	for _, slot := range []string{string(stages.ClaimsSlot), string(drift.Slot), string(credentialsSlot), string(agent.Slot)} {
		delete(payloads.Digests, slot)
	}
	return payloads
}
