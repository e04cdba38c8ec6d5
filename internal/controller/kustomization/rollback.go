package kustomization

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// addRollback makes the inputs those of the recorded render.
func addRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run, in *reconciler.Inputs) error {
	if err := checkTarget(ctx, env, k); err != nil {
		return err
	}
	self := controller.ApplierOf(k)
	id := in.Hold.Rollback.Run
	recorded, err := reconciler.LoadRollback(ctx, env, self, newest, id, in.Payloads)
	if err != nil {
		return err
	}
	then := &recorded.Spec.Kustomization
	if !hasSameAccess(k, then) {
		return reconciler.CannotRollBack(self, id, errors.New("it had another spec.kubeConfig or spec.serviceAccountName"))
	}
	in.Payloads = recorded.Inputs
	in.Revision = recorded.Revision
	in.Work = applying(then)
	return env.PutCredentials(ctx, in.Payloads, k.Namespace, credentialsOf(k))
}

// hasSameAccess reports whether an earlier spec led to the same cluster, as the same user.
func hasSameAccess(k *api.Kustomization, then *api.KustomizationSpec) bool {
	sameCluster := target.ClusterOf(k.Namespace, then.KubeConfig) == target.ClusterOf(k.Namespace, k.Spec.KubeConfig)
	return sameCluster && then.ServiceAccountName == k.Spec.ServiceAccountName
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
