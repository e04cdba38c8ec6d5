package kustomization

import (
	"context"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
)

// putAgent sends a run's apply and health to the cluster's agent, if it has one. A deletion whose
// Secret is gone stays with the hub, which gives the objects up as it does without a kubeconfig.
func putAgent(ctx context.Context, env *controller.Env, k *api.Kustomization, inputs *stages.Payloads) error {
	if !k.Spec.HasAgent() {
		return nil
	}
	address := agentOf(k)
	if controller.IsDeleted(k) {
		if err := env.GetLive(ctx, client.ObjectKey{Namespace: address.Namespace, Name: address.Secret}, &corev1.Secret{}); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	return agent.Slot.Put(ctx, inputs, address)
}

func agentOf(k *api.Kustomization) agent.Address { return agent.AddressOf(k.Namespace, &k.Spec) }

func joinedBehind(k *api.Kustomization) bool { return k.Spec.Member != nil && k.Spec.Member.Behind }

// badTargetReason keeps one cluster's unusable Secret from halting a Fleet's rollout.
func badTargetReason(k *api.Kustomization) string {
	if k.Spec.Member != nil {
		return rollout.UnreachableReason
	}
	return meta.ReconciliationFailedReason
}

// lastHealthyRun returns the id of the newest run that brought a member to a rollout in good health.
func lastHealthyRun(ctx context.Context, env *controller.Env, k *api.Kustomization, rolloutID string) (string, error) {
	found, err := env.NewestRunWhere(ctx, controller.RunKey(k), func(run *controller.Run) (bool, error) {
		if !run.Succeeded() {
			return false, nil
		}
		spec, _, err := controller.Payload(ctx, run, stages.SpecSlot)
		return spec.Kustomization.Member != nil && spec.Kustomization.Member.Rollout == rolloutID, err
	})
	if err != nil {
		return "", err
	}
	if found == nil {
		return "", decision.NotReady(api.RollbackFailedReason, "the log has no run in which this cluster was healthy at the rollout %s", rolloutID)
	}
	return found.ID(), nil
}
