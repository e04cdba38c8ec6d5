package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const (
	// trialReason is the reason of a trial's first event.
	trialReason = "Comparison"
	// trialsKept is how many of a cluster's trials are searched. It is well above the number that one offer needs.
	trialsKept = 32
	// failureStands is how long a trial that failed is not made again.
	failureStands = time.Minute
)

// errRendering means that a trial is under way. Its end leads to another reconcile.
var errRendering = errors.New("a trial render is under way")

// trials are runs of a Fleet that render for a cluster, and apply nothing.
type trials struct {
	env   *controller.Env
	fleet *fleetv1.Fleet
}

// renderInputs is what may differ between two rollouts of one template.
type renderInputs struct {
	artifact filetree.Artifact
	snapshot *rollout.Snapshot
}

// alike reports whether both inputs give each cluster the same objects. It tries one
// cluster before all the others, since most changes show in any cluster.
func (t trials) alike(ctx context.Context, clusters []rollout.Cluster, before, after renderInputs) (bool, error) {
	members := distinctMembers(t.fleet, clusters)
	var unfinished error
	for i, member := range members {
		same, err := t.alikeFor(ctx, member, before, after)
		if i > 0 && errors.Is(err, errRendering) {
			unfinished = err
		} else if !same {
			return false, err
		}
	}
	return len(members) > 0 && unfinished == nil, unfinished
}

// distinctMembers returns one member for each set of overrides that some cluster has.
func distinctMembers(f *fleetv1.Fleet, clusters []rollout.Cluster) (members []*api.Kustomization) {
	seen := map[string]bool{}
	for _, cluster := range clusters {
		member, err := rollout.Member(f, cluster, fleetv1.Rollout{})
		if err != nil {
			continue // the plan reports it
		}
		overrides, _ := json.Marshal(member.Spec.Member.Origins) // strings always encode
		if !seen[string(overrides)] {
			seen[string(overrides)] = true
			members = append(members, member)
		}
	}
	return members
}

func (t trials) alikeFor(ctx context.Context, member *api.Kustomization, before, after renderInputs) (bool, error) {
	now, err := t.render(ctx, member, after)
	if now == nil {
		return false, err
	}
	then, err := t.render(ctx, member, before)
	if then == nil {
		return false, err
	}
	return stages.ObjectsSlot.Equal(then, now) && stages.LiveTextsSlot.Equal(then, now), nil
}

// render returns the outputs of a trial, or nil if it has failed. If the log has no such trial, it starts one.
func (t trials) render(ctx context.Context, member *api.Kustomization, inputs renderInputs) (*stages.Payloads, error) {
	variables, err := resolve.Variables(member.Spec.PostBuild, func(from kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		data, err := inputs.snapshot.Read(from.Kind, from.Name)
		if from.Optional {
			return data, nil
		}
		return data, err
	})
	if err != nil {
		return nil, nil //nolint:nilerr // a ConfigMap or Secret is missing, which the members report
	}
	plan, err := t.plan(ctx, member, inputs.artifact, variables)
	if err != nil {
		return nil, err
	}
	runs, err := t.env.Engine.Log.Runs(ctx, plan.Object, trialsKept)
	if err != nil {
		return nil, err
	}
	for _, events := range slices.Backward(runs) {
		run := t.env.RunOf(events...)
		had := run.Inputs()
		sameInputs := stages.SourceSlot.Equal(had, plan.Inputs) && stages.SpecSlot.Equal(had, plan.Inputs) && stages.VariablesSlot.Equal(had, plan.Inputs)
		switch {
		case !sameInputs:
		case !run.Ended():
			return nil, errRendering
		case run.Succeeded():
			return run.Payloads(), nil
		case time.Since(run.Last().Time) < failureStands:
			return nil, nil
		}
	}
	if _, err := t.env.Engine.Start(ctx, plan); err != nil && !errors.Is(err, engine.ErrBusy) {
		return nil, err
	}
	return nil, errRendering
}

func (t trials) plan(ctx context.Context, member *api.Kustomization, artifact filetree.Artifact, variables stages.Variables) (engine.Plan, error) {
	spec := t.env.Options.SpecOf(member)
	key := controller.RunKey(member)
	key.Kind = fleetv1.Kind
	key.Name = t.fleet.Name
	plan := engine.Plan{
		Object:   key,
		Route:    stages.Route(stages.Work{Render: true, Decrypt: member.Spec.Decryption != nil, Plugins: spec.Plugins.Names()}),
		Reason:   trialReason,
		Message:  "the Fleet checks whether new files or variables change its render",
		Revision: artifact.Revision,
		Inputs:   t.env.Engine.NewDeferredPayloads(),
	}
	return plan, errors.Join(
		stages.OwnerSlot.Put(ctx, plan.Inputs, controller.OwnerOf(t.fleet)),
		stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, plan.Inputs, spec),
		stages.VariablesSlot.Put(ctx, plan.Inputs, variables),
	)
}
