package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/remote/agent"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// RunKey gives a member's runs to its cluster. The namespace is part of that name, since each has its own clusters.
func RunKey(k *api.Kustomization) bus.Key {
	key := keyOf(kustomizev1.KustomizationKind, client.ObjectKeyFromObject(k))
	if member := k.Spec.Member; member != nil {
		key.Cluster = k.Namespace + "/" + member.Cluster
	}
	return key
}

// runKeyOf matches any cluster for a Kustomization that the cache lacks.
func (a access) runKeyOf(ctx context.Context, name client.ObjectKey) bus.Key {
	k := &api.Kustomization{}
	if a.client.Get(ctx, name, k, client.UnsafeDisableDeepCopy) != nil {
		return bus.Key{Kind: kustomizev1.KustomizationKind, Namespace: name.Namespace, Name: name.Name}
	}
	return RunKey(k)
}

// addAgent sends a run's apply and health to the cluster's agent, if it has one. A deletion
// whose Secret is gone stays with the hub, which gives it up as it does without a kubeconfig.
func (p *pass) addAgent(ctx context.Context, inputs *stages.Payloads) error {
	if delete(inputs.Digests, string(agent.Slot)); !p.object.Spec.HasAgent() {
		return nil
	}
	address := agentOf(p.object)
	if p.deleting() {
		if err := p.get(ctx, client.ObjectKey{Namespace: address.Namespace, Name: address.Secret}, &corev1.Secret{}); err != nil {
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

// pinned returns the artifact of a member's rollout, where the source offers current.
func (p *pass) pinned(ctx context.Context, current filetree.Artifact) (filetree.Artifact, error) {
	revision := p.object.Spec.Member.Revision
	if p.run.owner.UID == p.object.UID && p.run.First().Revision == revision {
		// An included repository can change the files under one revision, and that too must wait for its wave.
		spec, _, specErr := payload(ctx, p.run, stages.SpecSlot)
		source, _, sourceErr := payload(ctx, p.run, stages.SourceSlot)
		if err := errors.Join(specErr, sourceErr); err != nil {
			return current, err
		}
		if then := spec.Kustomization.Member; then != nil && then.Rollout == p.object.Spec.Member.Rollout && source.Artifact != nil {
			return *source.Artifact, nil
		}
	}
	if revision == "" || revision == current.Revision {
		return current, nil
	}
	for _, kind := range []string{p.object.Spec.SourceRef.Kind, mirrorKind(p.object.Spec.SourceRef.Kind)} {
		fetch, err := p.newestWhere(ctx, keyOf(kind, sourceOf(p.object)), func(recorded store.Run) (bool, error) {
			return recorded.Last().Outcome == store.Succeeded && recorded.Last().Ended() && recorded.Last().Revision == revision, nil
		})
		if err != nil {
			return current, err
		}
		if fetch != nil {
			return filetree.Artifact{Revision: revision, Tree: stages.TreeSlot.Digest(p.engine.Payloads(fetch.Last()))}, nil
		}
	}
	return current, &obstacle{meta.ArtifactFailedReason, fmt.Sprintf("the log lacks revision %s, so this cluster waits for the next rollout", revision)}
}

// lastRunOf returns the id of the newest run that brought a member to a rollout in good health.
func (p *pass) lastRunOf(ctx context.Context, rollout string) (string, error) {
	found, err := p.newestWhere(ctx, RunKey(p.object), func(recorded store.Run) (bool, error) {
		if last := recorded.Last(); !last.Ended() || last.Outcome != store.Succeeded {
			return false, nil
		}
		spec, _, err := payload(ctx, &run{Run: recorded, engine: p.engine}, stages.SpecSlot)
		return spec.Kustomization.Member != nil && spec.Kustomization.Member.Rollout == rollout, err
	})
	if err != nil {
		return "", err
	}
	if found == nil {
		return "", &obstacle{rollbackFailedReason, "the log has no run in which this cluster was healthy at the rollout " + rollout}
	}
	return found.First().Run, nil
}

// newestWhere returns an object's newest run that passes test, or nil.
func (a access) newestWhere(ctx context.Context, key bus.Key, test func(store.Run) (bool, error)) (store.Run, error) {
	for limit, seen := 16, 0; ; limit, seen = limit*8, limit {
		runs, err := a.engine.Log.Runs(ctx, key, limit)
		if err != nil {
			return nil, err
		}
		for _, recorded := range slices.Backward(runs[:max(len(runs)-seen, 0)]) {
			if passed, err := test(recorded); err != nil {
				return nil, err
			} else if passed {
				return recorded, nil
			}
		}
		if len(runs) < limit {
			return nil, nil
		}
	}
}

// addFleetOrigins names the lines of the Fleet that a member's spec came from or, where no render has them, its fields.
func (p *pass) addFleetOrigins(ctx context.Context, plan engine.Plan) error {
	var written *provenance.Object
	f := &fleet.Fleet{}
	err := p.client.Get(ctx, fleetOf(p.object)[0], f, client.UnsafeDisableDeepCopy)
	if parent, found := ParentOf(f); found {
		written, err = p.renderOfFleet(ctx, parent, f)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	return stages.OriginsSlot.Put(ctx, plan.Inputs, rollout.Origins(p.object, written, sourceName(p.object.Namespace, p.object.Spec)))
}

// renderOfFleet returns f in the newest render of parent, unless it has another template or other overrides there.
func (a access) renderOfFleet(ctx context.Context, parent client.ObjectKey, f *fleet.Fleet) (*provenance.Object, error) {
	entry, err := a.lastRender(ctx, parent)
	if err != nil {
		return nil, err
	}
	record, err := a.record(ctx, parent, entry)
	if err != nil {
		return nil, err
	}
	for _, object := range record.Rendered() {
		var rendered fleet.Fleet
		if kubeobj.NameOf(object.Final) == kubeobj.ObjectName(fleet.Kind, f.Namespace, f.Name) &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Final.Object, &rendered) == nil &&
			equality.Semantic.DeepEqual(rendered.Spec.Overrides, f.Spec.Overrides) && equality.Semantic.DeepEqual(rendered.Spec.Template.Spec.Patches, f.Spec.Template.Spec.Patches) {
			return object, nil
		}
	}
	return nil, nil
}
