package kustomization

import (
	"context"
	"errors"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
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

func agentOf(k *api.Kustomization) agent.Address {
	address := agent.Address{Namespace: k.Namespace, Cluster: k.Spec.Member.Cluster}
	if config := k.Spec.KubeConfig; config != nil && config.SecretRef != nil {
		address.Secret = config.SecretRef.Name
	}
	return address
}

// newestOfRollout returns the run that shows what a member's rollout has given it. A rollback's inputs are those of an older rollout.
func newestOfRollout(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) (*controller.Run, error) {
	if k.Spec.Member == nil || !newest.IsRollback() {
		return newest, nil
	}
	found, err := env.NewestRunWhere(ctx, controller.RunKey(k), func(run *controller.Run) (bool, error) { return !run.IsRollback(), nil })
	if found == nil {
		return newest, err
	}
	found.Owner, _, err = controller.Payload(ctx, found, stages.OwnerSlot)
	return found, err
}

// artifactOfRollout returns the artifact of a member's rollout, while the source offers current.
func artifactOfRollout(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run, current filetree.Artifact) (filetree.Artifact, error) {
	member := k.Spec.Member
	if newest.Owner.UID == k.UID && newest.First().Revision == member.Revision {
		// An included repository can change the files under one revision, and that too must wait for its wave.
		spec, _, specErr := controller.Payload(ctx, newest, stages.SpecSlot)
		fetched, _, sourceErr := controller.Payload(ctx, newest, stages.SourceSlot)
		if err := errors.Join(specErr, sourceErr); err != nil {
			return current, err
		}
		if then := spec.Kustomization.Member; then != nil && then.Rollout == member.Rollout && fetched.Artifact != nil {
			return *fetched.Artifact, nil
		}
	}
	if member.Revision == "" || member.Revision == current.Revision {
		return current, nil
	}
	ref := controller.SourceOf(k.Namespace, &k.Spec)
	for _, kind := range []string{ref.Kind, source.MirrorKind(ref.Kind)} {
		fetch, err := env.NewestRunWhere(ctx, controller.KeyOf(controller.Ref{Kind: kind, ObjectKey: ref.ObjectKey}), func(run *controller.Run) (bool, error) {
			return run.Succeeded() && run.Last().Revision == member.Revision, nil
		})
		if err != nil {
			return current, err
		}
		if fetch != nil {
			return filetree.Artifact{Revision: member.Revision, Tree: stages.TreeSlot.Digest(fetch.Payloads())}, nil
		}
	}
	return current, decision.NotReady(meta.ArtifactFailedReason, "the log lacks revision %s, so this cluster waits for the next rollout", member.Revision)
}

// dataReader returns the data of a ConfigMap or a Secret.
type dataReader func(ctx context.Context, namespace string, reference controller.Reference) (map[string]stages.Variable, error)

// variablesOfRollout returns the variables of a member as its rollout recorded them, and those of any other Kustomization as they are now.
func variablesOfRollout(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run, inputs *stages.Payloads) (stages.Variables, error) {
	fromCluster := func(ctx context.Context, namespace string, reference controller.Reference) (map[string]stages.Variable, error) {
		return reconciler.ReadData(ctx, env, namespace, reference)
	}
	member := k.Spec.Member
	if member == nil {
		return readVariables(ctx, k, fromCluster)
	}
	snapshot, err := fleet.ReadSnapshot(ctx, env, member.Snapshot)
	if err != nil {
		return stages.Variables{}, err
	}
	if snapshot != nil {
		variables, err := readVariables(ctx, k, func(_ context.Context, _ string, reference controller.Reference) (map[string]stages.Variable, error) {
			return snapshot.Read(reference.Kind, reference.Name)
		})
		if err != nil {
			return variables, err
		}
		return variables, rollout.SnapshotSlot.Put(ctx, inputs, *snapshot)
	}
	if k.Spec.PostBuild == nil || len(k.Spec.PostBuild.SubstituteFrom) == 0 {
		return readVariables(ctx, k, fromCluster)
	}
	spec, _, specErr := controller.Payload(ctx, newest, stages.SpecSlot)
	recorded, found, variablesErr := controller.Payload(ctx, newest, stages.VariablesSlot)
	if err := errors.Join(specErr, variablesErr); err != nil {
		return recorded, err
	}
	if then := spec.Kustomization.Member; found && then != nil && then.Rollout == member.Rollout {
		return recorded, nil
	}
	if member.Snapshot == "" { // an earlier release made the member, and has not run it
		return readVariables(ctx, k, fromCluster)
	}
	return recorded, decision.NotReady(meta.ArtifactFailedReason, "the log lacks the variables of rollout %s, so this cluster waits for the next rollout", member.Rollout)
}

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
		return "", decision.NotReady(reconciler.RollbackFailedReason, "the log has no run in which this cluster was healthy at the rollout %s", rolloutID)
	}
	return found.ID(), nil
}

// putFleetOrigins names the lines of the Fleet that a member's spec came from or, where no render has them, the Fleet's fields.
func putFleetOrigins(ctx context.Context, env *controller.Env, k *api.Kustomization, inputs *stages.Payloads) (err error) {
	defer controller.RecoverAsError(ctx, &err)
	var written *provenance.Object
	f, err := fleet.Of(ctx, env, k)
	if parent, found := kubeobj.ParentOf(f); found {
		written, err = renderOfFleet(ctx, env, parent, f)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return stages.OriginsSlot.Put(ctx, inputs, rollout.Origins(k, written, controller.SourceOf(k.Namespace, &k.Spec).String()))
}

// renderOfFleet returns f in the last render of parent, unless it has other patches or overrides there.
func renderOfFleet(ctx context.Context, env *controller.Env, parent client.ObjectKey, f *fleetv1.Fleet) (*provenance.Object, error) {
	entry, err := reconciler.LastRender(ctx, env, refTo(parent))
	if err != nil {
		return nil, err
	}
	recorded, err := reconciler.LoadRecord(ctx, env, parent, entry)
	if err != nil {
		return nil, err
	}
	for _, object := range recorded.Rendered() {
		var rendered fleetv1.Fleet
		if kubeobj.NameOf(object.Final) == kubeobj.ObjectName(fleetv1.Kind, f.Namespace, f.Name) &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &rendered) == nil &&
			equality.Semantic.DeepEqual(rendered.Spec.Overrides, f.Spec.Overrides) &&
			equality.Semantic.DeepEqual(rendered.Spec.Template.Spec.Patches, f.Spec.Template.Spec.Patches) {
			return object, nil
		}
	}
	return nil, nil
}
