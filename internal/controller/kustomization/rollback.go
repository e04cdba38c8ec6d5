package kustomization

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// duringRollback returns the inputs of a Kustomization that may be rolled back. Current is what they are without a rollback.
func duringRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run, current runInputs) runInputs {
	offer := reconciler.OfferOf(current.sourceRevision, current.payloads, current.err)
	hold, err := reconciler.HoldOf(ctx, env, controller.ApplierOf(k), newest, offer)
	if err != nil {
		return runInputs{err: err}
	}
	if !hold.IsHolding() {
		current.hold = hold
		return current
	}
	in := newInputs(ctx, env, k)
	in.hold = hold
	if in.err == nil {
		in.err = in.addRollback(ctx, env, k, newest)
	}
	return in
}

// addRollback makes the inputs those of the recorded render.
func (in *runInputs) addRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) error {
	in.sourceRevision = in.hold.Rollback.While
	if err := checkTarget(ctx, env, k); err != nil {
		return err
	}
	self := controller.ApplierOf(k)
	id := in.hold.Rollback.Run
	recorded, err := reconciler.LoadRollback(ctx, env, self, newest, id, in.payloads)
	if err != nil {
		return err
	}
	then := &recorded.Spec.Kustomization
	sameCluster := target.ClusterOf(k.Namespace, then.KubeConfig) == target.ClusterOf(k.Namespace, k.Spec.KubeConfig)
	if !sameCluster || then.ServiceAccountName != k.Spec.ServiceAccountName {
		return reconciler.CannotRollBack(self, id, errors.New("it had another spec.kubeConfig or spec.serviceAccountName"))
	}
	in.payloads = recorded.Inputs
	in.revision = recorded.Revision
	in.work = applying(then)
	return env.PutCredentials(ctx, in.payloads, k.Namespace, credentialsOf(k))
}

// rollbackOfFleet returns the rollback that a member's Fleet has asked for.
func rollbackOfFleet(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) (*api.Rollback, error) {
	member := k.Spec.Member
	if newest.IsRollback() && newest.Owner.Generation == k.Generation {
		return &api.Rollback{Run: newest.First().Reuses, While: member.Revision}, nil
	}
	good, err := lastHealthyRun(ctx, env, k, member.BackTo)
	return &api.Rollback{Run: good, While: member.Revision}, err
}
