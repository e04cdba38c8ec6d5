package cluster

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
	"github.com/sluice-gitops/sluice/engine/agent"
	"github.com/sluice-gitops/sluice/engine/drift"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// sharedRenders lets the members of a Fleet whose inputs are equal render once.
// It is only a shortcut: after a restart, the first of them renders again.
type sharedRenders struct {
	// mu is held from the finding that no run renders some inputs until one does.
	mu sync.Mutex
	// runs has the id of the run that renders each set of inputs.
	runs *lru.Cache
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
	p.shared.mu.Lock()
	defer p.shared.mu.Unlock()
	cached, _ := p.shared.runs.Get(key)
	id, _ := cached.(string)
	other, err := p.engine.Log.Run(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNoRun) {
		return first, 0, err
	}
	// Keys, remote bases and the store itself may have changed, so a render is good for one interval, and not for a request.
	if other != nil && time.Since(other.First().Time) < p.object.Spec.Interval.Duration && trigger(plan.Reason) != onRequest && trigger(plan.Reason) != onRetry {
		if i := slices.IndexFunc(other, func(entry store.Entry) bool { return entry.Next == string(engine.Gate) }); i >= 0 {
			first, err := p.engine.Start(ctx, takingOver(plan, other[i]))
			return first, quietFor, err
		}
		if !other.Last().Ended() {
			return first, glanceAfter(other.First().Time), nil
		}
	}
	first, err = p.engine.Start(ctx, plan)
	if err == nil {
		p.shared.runs.Add(key, first.Run)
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
	plan.Route, plan.Reuses = plan.Route[slices.Index(plan.Route, engine.Gate):], rendered.Run
	return plan
}

// withoutCircumstances takes from a render the inputs that tell how its cluster stood.
func withoutCircumstances(payloads *stages.Payloads) *stages.Payloads {
	for _, slot := range []string{string(stages.ClaimsSlot), string(drift.Slot), string(credentialsSlot), string(agent.Slot)} {
		delete(payloads.Digests, slot)
	}
	return payloads
}
