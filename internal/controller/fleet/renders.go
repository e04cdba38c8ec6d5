package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// currentRenderer returns the plug-ins and flags that this process has for a Fleet.
func currentRenderer(env *controller.Env, f *fleetv1.Fleet) rollout.Renderer {
	member := &api.Kustomization{Spec: api.KustomizationSpec{Member: &api.Membership{Fleet: f.Name}}}
	member.Namespace = f.Namespace
	return rollout.RendererOf(env.Options.SpecOf(member))
}

// CanRender reports whether a member may render with a renderer. It must be the current one:
// workers have no other plug-ins, and an edit of the member must not get past a new policy.
func CanRender(env *controller.Env, member *api.Kustomization, with rollout.Renderer) bool {
	return rollout.RendererOf(env.Options.SpecOf(member)).Equal(rollout.RendererOf(with.SpecOf(member)))
}

// OwnRender returns the event with a member's newest render, if that is for the rollout which it has now, or else nil.
func OwnRender(ctx context.Context, env *controller.Env, member *api.Kustomization) (*store.Entry, error) {
	render, err := env.Engine.Log.LastCallFor(ctx, controller.RunKey(member), string(stages.Gate))
	if err != nil {
		return nil, err
	}
	if env.RunOf(render).IsRollback() {
		run, err := env.NewestRunWhere(ctx, controller.RunKey(member), func(run *controller.Run) (bool, error) {
			return hasRender(run) && !run.IsRollback(), nil
		})
		if run == nil {
			return nil, err
		}
		render, _ = run.Render()
	}
	spec, _, err := controller.Payload(ctx, env.RunOf(render), stages.SpecSlot)
	if then := spec.Kustomization.Member; then == nil || then.Rollout != member.Spec.Member.Rollout {
		return nil, err
	}
	return &render, nil
}

func hasRender(run *controller.Run) bool {
	_, found := run.Render()
	return found
}

// RecordedRender returns the event with the render that a member must use for the inputs wanted, or nil if it may render.
// That is its own, or else the trial that called the plug-ins when the rollout started.
func RecordedRender(ctx context.Context, env *controller.Env, member *api.Kustomization, wanted *stages.Payloads) (*store.Entry, error) {
	if own, err := ownRenderFor(ctx, env, member, wanted); own != nil || err != nil {
		return own, err
	}
	spec, err := stages.SpecSlot.Get(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if len(spec.Plugins) > 0 {
		runs, err := env.Engine.Log.Runs(ctx, TrialKey(member), trialsKept)
		if err != nil {
			return nil, err
		}
		if trial, err := newestFitting(ctx, env, runs, wanted); trial != nil || err != nil {
			return trial, err
		}
	}
	if CanRender(env, member, rollout.RendererOf(spec)) {
		return nil, nil
	}
	return peerRender(ctx, env, member, wanted)
}

func ownRenderFor(ctx context.Context, env *controller.Env, member *api.Kustomization, wanted *stages.Payloads) (*store.Entry, error) {
	own, err := OwnRender(ctx, env, member)
	if own == nil {
		return nil, err
	}
	if fit, err := fits(ctx, env, *own, wanted); !fit {
		return nil, err
	}
	return own, nil
}

// peerRender is for a cluster that joins at a rollout whose plug-ins have since changed.
func peerRender(ctx context.Context, env *controller.Env, member *api.Kustomization, wanted *stages.Payloads) (*store.Entry, error) {
	peers, err := Members(ctx, env, fleetOf(member)[0])
	if err != nil {
		return nil, err
	}
	for _, peer := range peers {
		if peer.Spec.Member.Rollout != member.Spec.Member.Rollout || TrialKey(peer) != TrialKey(member) {
			continue
		}
		if render, err := ownRenderFor(ctx, env, peer, wanted); render != nil || err != nil {
			return render, err
		}
	}
	return nil, nil
}

// newestFitting returns the last event of the newest trial that has rendered the inputs wanted, or nil.
func newestFitting(ctx context.Context, env *controller.Env, trials []store.Run, wanted *stages.Payloads) (*store.Entry, error) {
	for _, events := range slices.Backward(trials) {
		trial := env.RunOf(events...)
		if !trial.Succeeded() {
			continue
		}
		fit, err := fits(ctx, env, trial.Last(), wanted)
		if fit {
			fit, err = hasOverridesOf(ctx, trial, wanted)
		}
		if err != nil {
			return nil, err
		}
		if fit {
			return new(trial.Last()), nil
		}
	}
	return nil, nil
}

// hasOverridesOf keeps the trials of a rollout to one point in time, also if it changes the overrides of only some clusters.
func hasOverridesOf(ctx context.Context, trial *controller.Run, wanted *stages.Payloads) (bool, error) {
	then, found, err := controller.Payload(ctx, trial, rollout.SnapshotSlot)
	if !found || !rollout.SnapshotSlot.IsSet(wanted) {
		return false, err
	}
	now, err := rollout.SnapshotSlot.Get(ctx, wanted)
	return err == nil && equality.Semantic.DeepEqual(then.Overrides, now.Overrides), err
}

// fits reports whether a render is still whole, and has read nothing that differs in the inputs wanted.
func fits(ctx context.Context, env *controller.Env, render store.Entry, wanted *stages.Payloads) (bool, error) {
	run := env.RunOf(render)
	rendered := run.Payloads()
	if !stages.VariablesSlot.Equal(rendered, wanted) || !stages.RemotesSlot.Equal(rendered, wanted) {
		return false, nil
	}
	then, _, thenErr := controller.Payload(ctx, run, stages.SpecSlot)
	now, nowErr := stages.SpecSlot.Get(ctx, wanted)
	source, sourceErr := stages.SourceSlot.Get(ctx, wanted)
	if err := errors.Join(thenErr, nowErr, sourceErr); err != nil || !bytes.Equal(RenderKey(then), RenderKey(now)) {
		return false, err
	}
	if unchanged, err := readsUnchanged(ctx, rendered, source.Artifact.Tree); !unchanged {
		return false, err
	}
	_, whole, err := controller.Payload(ctx, run, stages.ObjectsSlot)
	return whole, err
}

// RenderKey is equal for the specs of members that render alike.
func RenderKey(spec stages.Spec) []byte {
	encoded, _ := json.Marshal(rollout.RenderedPart(spec)) // API types always encode
	return encoded
}

// readsUnchanged reports whether a tree has all the files that a render read. The members of a Fleet all read the same.
func readsUnchanged(ctx context.Context, rendered *stages.Payloads, tree string) (bool, error) {
	if stages.TreeSlot.Digest(rendered) == tree {
		return true, nil
	}
	moved := stages.NewPayloads(rendered.Content, rendered.Digests)
	stages.TreeSlot.Refer(moved, tree)
	reads, readsErr := stages.ReadsSlot.Get(ctx, rendered)
	before, beforeErr := stages.ReadTree(ctx, rendered)
	after, afterErr := stages.ReadTree(ctx, moved)
	err := errors.Join(readsErr, beforeErr, afterErr)
	if store.Lost(err) || errors.Is(err, stages.ErrEmptySlot) {
		return false, nil
	}
	return err == nil && reads.Unchanged(before, after), err
}

// Reusing returns a member's plan with the render that [RecordedRender] found for it.
func Reusing(ctx context.Context, plan engine.Plan, render store.Entry) (engine.Plan, error) {
	source, err := stages.SourceSlot.Get(ctx, plan.Inputs)
	if err != nil {
		return plan, err
	}
	reusing := plan.Reusing(render)
	stages.TreeSlot.Refer(reusing.Inputs, source.Artifact.Tree)
	if !stages.SourceOriginSlot.IsSet(plan.Inputs) {
		stages.SourceOriginSlot.Clear(reusing.Inputs) // it was the earlier artifact's
	}
	return reusing, nil
}
