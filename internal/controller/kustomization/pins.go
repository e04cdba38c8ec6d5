package kustomization

import (
	"context"
	"errors"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
)

// pins is what a member renders from, in place of what the source, the cluster and the operator offer now.
type pins struct {
	rollout.Snapshot
	// variables is set if the log lacks the rollout's snapshot, and the member's own render stands in for it.
	variables *stages.Variables
}

func hasRollout(k *api.Kustomization) bool {
	return k.Spec.Member != nil && k.Spec.Member.Rollout != ""
}

// waitsForTurn has a reason that the Fleet does not count as a failure of the rollout.
func waitsForTurn(k *api.Kustomization, why string) error {
	return decision.NotReady(meta.DependencyNotReadyReason, "%s rollout %s, so this cluster waits for its turn", why, k.Spec.Member.Rollout)
}

func readPins(ctx context.Context, env *controller.Env, k *api.Kustomization) (*pins, error) {
	snapshot, err := fleet.ReadSnapshot(ctx, env, k.Spec.Member.Snapshot)
	if err != nil {
		return nil, err
	}
	if snapshot != nil {
		return &pins{Snapshot: *snapshot}, nil
	}
	render, err := fleet.OwnRender(ctx, env, k)
	if err != nil {
		return nil, err
	}
	if render == nil {
		return nil, waitsForTurn(k, "the log lacks the inputs of")
	}
	run := env.RunOf(*render)
	spec, _, specErr := controller.Payload(ctx, run, stages.SpecSlot)
	source, _, sourceErr := controller.Payload(ctx, run, stages.SourceSlot)
	variables, hasVariables, variablesErr := controller.Payload(ctx, run, stages.VariablesSlot)
	if err := errors.Join(specErr, sourceErr, variablesErr); err != nil {
		return nil, err
	}
	if source.Artifact == nil || !hasVariables {
		return nil, waitsForTurn(k, "the log lacks the inputs of")
	}
	recorded := rollout.Snapshot{Artifact: *source.Artifact, Remotes: stages.RemotesSlot.Digest(run.Payloads()), Renderer: rollout.RendererOf(spec)}
	return &pins{Snapshot: recorded, variables: &variables}, nil
}

func (p *pins) readVariables(ctx context.Context, k *api.Kustomization) (stages.Variables, error) {
	if p.variables != nil {
		return *p.variables, nil
	}
	return readVariables(ctx, k, func(_ context.Context, _ string, reference controller.Reference) (map[string]stages.Variable, error) {
		return p.Read(reference.Kind, reference.Name)
	})
}

// complete adds the pins to a member's other inputs. It fails if they can be neither rendered nor found in the log.
func (p *pins) complete(ctx context.Context, env *controller.Env, k *api.Kustomization, inputs *stages.Payloads) error {
	p.ReferToRemotes(inputs)
	if p.variables == nil {
		if err := rollout.SnapshotSlot.Put(ctx, inputs, p.Snapshot); err != nil {
			return err
		}
	}
	if fleet.CanRender(env, k, p.Renderer) {
		return nil
	}
	render, err := fleet.RecordedRender(ctx, env, k, inputs)
	if render == nil && err == nil {
		return waitsForTurn(k, "the plug-ins or the flags of serve have changed since")
	}
	return err
}

// withRecordedRender keeps a member to one render for each rollout, whatever would make the next one differ.
func withRecordedRender(ctx context.Context, env *controller.Env, k *api.Kustomization, plan engine.Plan) (engine.Plan, error) {
	render, err := fleet.RecordedRender(ctx, env, k, plan.Inputs)
	if err != nil {
		return plan, err
	}
	if render != nil {
		stages.OriginsSlot.Clear(plan.Inputs) // the render's traces go with its own
		return fleet.Reusing(ctx, plan, *render)
	}
	spec, err := stages.SpecSlot.Get(ctx, plan.Inputs)
	if err == nil && !fleet.CanRender(env, k, rollout.RendererOf(spec)) {
		return plan, errors.New("the member's recorded render has just gone from the log")
	}
	return plan, err
}
