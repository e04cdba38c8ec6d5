package kustomization

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// rollbackFailedReason is the reason of the Ready condition while a rollback is not possible.
const rollbackFailedReason = "RollbackFailed"

// ErrNotApplied means that a run is no target for a rollback. A render that was
// refused must not reach the cluster that way.
var ErrNotApplied = errors.New("it did not apply a render")

func isRollback(run *controller.Run) bool { return stages.RollbackSlot.IsSet(run.Inputs()) }

func isRollbackTo(run *controller.Run, id string) bool {
	return isRollback(run) && run.First().Reuses == id
}

// RenderOf returns the event that holds what a rollback to the run would apply.
func RenderOf(recorded store.Run) (store.Entry, error) {
	applied, _ := recorded.Stage(string(stages.Apply))
	render, found := (&controller.Run{Events: recorded}).Render()
	if applied.Outcome != store.Succeeded || !found || render.Payloads[string(stages.ObjectsSlot)] == "" {
		return store.Entry{}, ErrNotApplied
	}
	return render, nil
}

// addRollback makes the inputs those of the recorded render.
func (in *runInputs) addRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) error {
	in.sourceRevision = in.rollback.While
	if err := checkTarget(ctx, env, k); err != nil {
		return err
	}
	id := in.rollback.Run
	render, err := findRender(ctx, env, k, newest, id)
	if err != nil {
		return err
	}
	in.payloads = engine.Plan{Inputs: in.payloads}.Reusing(render).Inputs
	spec, err := stages.SpecSlot.Get(ctx, in.payloads)
	if store.Lost(err) {
		return cannotRollBack(k, id, err)
	}
	if err != nil {
		return err
	}
	then := &spec.Kustomization
	sameCluster := target.ClusterOf(k.Namespace, then.KubeConfig) == target.ClusterOf(k.Namespace, k.Spec.KubeConfig)
	if !sameCluster || then.ServiceAccountName != k.Spec.ServiceAccountName {
		return cannotRollBack(k, id, errors.New("it had another spec.kubeConfig or spec.serviceAccountName"))
	}
	in.revision = render.Revision
	in.work = applying(then)
	return errors.Join(stages.RollbackSlot.Put(ctx, in.payloads, id), env.PutCredentials(ctx, in.payloads, k.Namespace, credentialsOf(k)))
}

// findRender returns the event with the render of run id.
func findRender(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run, id string) (store.Entry, error) {
	if isRollbackTo(newest, id) {
		return newest.First(), nil
	}
	recorded, err := env.Engine.Log.Run(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNoRun) {
		return store.Entry{}, err
	}
	if err != nil || recorded.First().Object != controller.RunKey(k) || recorded.First().Run != id {
		return findRollbackTo(ctx, env, k, id)
	}
	render, err := RenderOf(recorded)
	if err != nil {
		return store.Entry{}, cannotRollBack(k, id, err)
	}
	return render, nil
}

// findRollbackTo returns the render of run id from a rollback to it. Retention may drop the run itself while the rollback lasts.
func findRollbackTo(ctx context.Context, env *controller.Env, k *api.Kustomization, id string) (store.Entry, error) {
	found, err := newestWhere(ctx, env, controller.RunKey(k), func(run *controller.Run) (bool, error) { return isRollbackTo(run, id), nil })
	if err != nil {
		return store.Entry{}, err
	}
	if found == nil {
		return store.Entry{}, cannotRollBack(k, id, errors.New("the log has no such run of this Kustomization"))
	}
	return found.First(), nil
}

func cannotRollBack(k *api.Kustomization, id string, why error) error {
	return decision.NotReady(rollbackFailedReason, "cannot roll back to run %s: %v. To go on with the source: sluice rollback --release %s",
		id, why, client.ObjectKeyFromObject(k))
}

// createdSince returns the names of the objects that k's runs created after the run id began, as far as the log has those runs.
func createdSince(ctx context.Context, env *controller.Env, k *api.Kustomization, id string) (map[string]bool, error) {
	created := map[string]bool{}
	number, _, _ := strings.Cut(id, "-")
	sequence, _ := strconv.ParseUint(number, 10, 64) // a run's id starts with the sequence of its first event
	for entry, err := range env.Engine.Log.Events(ctx, controller.RunKey(k), sequence) {
		if err != nil {
			return created, err
		}
		if entry.Stage != string(stages.Apply) {
			continue
		}
		applied, _, err := controller.Payload(ctx, env.RunOf(entry), stages.AppliedSlot)
		if err != nil {
			return created, err
		}
		for _, action := range applied.Actions {
			created[action.Object] = created[action.Object] || action.Action == ssa.CreatedAction.String()
		}
	}
	return created, nil
}

// rollbackOfFleet returns the rollback that a member's Fleet has asked for.
func rollbackOfFleet(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) (*api.Rollback, error) {
	member := k.Spec.Member
	if isRollback(newest) && newest.Owner.Generation == k.Generation {
		return &api.Rollback{Run: newest.First().Reuses, While: member.Revision}, nil
	}
	good, err := lastHealthyRun(ctx, env, k, member.BackTo)
	return &api.Rollback{Run: good, While: member.Revision}, err
}
