package kustomization

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/drift"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
)

const (
	// byClaim indexes Kustomizations by the objects that they manage and still render.
	byClaim = "claim"
	// byPeer indexes Kustomizations by the others whose changes they must see.
	byPeer = "peer"
)

// Register adds the controller to mgr.
func Register(ctx context.Context, mgr manager.Manager, env *controller.Env, origins reconciler.Origins, snapshots *Snapshots) error {
	c := &Controller{
		env:          env,
		dependencies: reconciler.NewDependencies(mgr, env),
		origins:      origins,
		snapshots:    snapshots,
		shared:       &sharedRenders{byInputs: lru.New(cacheSize)},
		reader:       reconciler.NewReader(env),
		backlog:      newBacklog(),
	}
	control, builderErr := reconciler.NewBuilder(ctx, mgr, env, reconciler.Watches{
		Kind:          kustomizev1.KustomizationKind,
		Dependencies:  c.dependencies,
		SourceChanged: source.OnNewOffer(env),
		References:    referencesOf,
	})
	naming, peerErr := env.Index(ctx, mgr, &api.Kustomization{}, byPeer, peersOf)
	if err := errors.Join(builderErr, peerErr, mgr.GetFieldIndexer().IndexField(ctx, &api.Kustomization{}, byClaim, claimKeys)); err != nil {
		return err
	}
	if err := env.WatchNewOwners(ctx, mgr, control, kustomizev1.KustomizationKind, helmv2.HelmReleaseKind); err != nil {
		return err
	}
	peers := func(ctx context.Context, changed client.Object) []reconcile.Request {
		return append(naming(ctx, changed), controller.Requests(peersOf(changed)...)...)
	}
	heldMembers := func(ctx context.Context, f client.Object) (requests []reconcile.Request) {
		members, _ := fleet.Members(ctx, env, client.ObjectKeyFromObject(f)) // without them, each is decided again within minutes
		for _, member := range members {
			if member.Status.Change.IsHeld() {
				requests = append(requests, controller.Itself(ctx, member)...)
			}
		}
		return requests
	}
	newLeave := controller.OnChangeOf(func(f *fleetv1.Fleet) string { return fmt.Sprint(f.Status.Policies, f.Status.Admission) })
	return control.
		Watches(&fleetv1.Fleet{}, handler.EnqueueRequestsFromMapFunc(heldMembers), newLeave).
		Watches(&api.Kustomization{}, handler.EnqueueRequestsFromMapFunc(peers), controller.OnChangeOf(client.Object.GetResourceVersion)).
		WatchesRawSource(ctrlsource.Func(c.start)).
		Complete(env.Pausable(c))
}

// start runs before any reconcile. Drift, and the answer of a cluster, each lead to one.
func (c *Controller) start(ctx context.Context, queue controller.Queue) error {
	enqueue := func(name client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: name}) }
	c.baselines = newBaselines(time.Now())
	c.drift = drift.New(ctx, drift.Kustomizations, enqueue)
	c.prober = newProber(ctx, enqueue)
	return nil
}

func claimKeys(object client.Object) (keys []string) {
	k, _ := object.(*api.Kustomization)
	for _, claim := range prune.Claims(k) {
		keys = append(keys, claim.String())
	}
	return keys
}

// peersOf lists the Kustomizations that a status names.
func peersOf(object client.Object) (keys []client.ObjectKey) {
	k, _ := object.(*api.Kustomization)
	names := slices.Clone(k.Status.Rivals)
	if deletions := k.Status.Deletions; deletions != nil {
		names = append(names, deletions.WaitsFor...)
		for _, group := range deletions.In(api.DeletionMoving) {
			names = append(names, group.To)
		}
	}
	for _, name := range slices.DeleteFunc(slices.DeleteFunc(names, prune.IsRelease), prune.IsChart) {
		keys = append(keys, controller.ParseKey(name))
	}
	return keys
}

// credentialsOf lists what the stages read beside the variables, which are recorded by value.
func credentialsOf(k *api.Kustomization) []controller.Reference {
	references := controller.KubeConfigReferences(k.Spec.KubeConfig)
	if decryption := k.Spec.Decryption; decryption != nil && decryption.SecretRef != nil {
		references = append(references, controller.Reference{Kind: controller.SecretKind, Name: decryption.SecretRef.Name})
	}
	return references
}

func referencesOf(object client.Object) []controller.Reference {
	k, _ := object.(*api.Kustomization)
	references := credentialsOf(k)
	if k.Spec.PostBuild != nil {
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			references = append(references, controller.Reference{Kind: from.Kind, Name: from.Name})
		}
	}
	return references
}
