// Package fleet reconciles Fleets. A Fleet applies nothing itself: it gives each cluster a
// Kustomization, its member, and moves that to a new rollout when its turn comes. A rollout
// pins all that a render reads. The Fleet's own runs only fetch and render, to tell whether a change calls for one.
//
// Package rollout decides whose turn it is. Start at [Controller.Reconcile].
package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

const invalidFleetReason = "InvalidFleet"

// Controller reconciles Fleets.
type Controller struct {
	env *controller.Env
	// clusterAPI is nil if the cluster does not serve Cluster API.
	clusterAPI *clusterAPI
	// candidates caches each [candidate] by all that it is made of.
	candidates *lru.Cache
}

// Reconcile implements [reconcile.Reconciler].
func (c *Controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	f := &fleetv1.Fleet{}
	if err := c.env.Live.Get(ctx, request.NamespacedName, f); err != nil || !c.env.Options.Scope.Selects(f) {
		return controller.Requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	wait, err := c.reconcile(ctx, f)
	return controller.Requeue(ctx, wait, err)
}

func (c *Controller) reconcile(ctx context.Context, f *fleetv1.Fleet) (time.Duration, error) {
	members, err := Members(ctx, c.env, client.ObjectKeyFromObject(f))
	if err == nil {
		err = c.adoptMembers(ctx, f, members)
	}
	switch {
	case err != nil:
		return 0, err
	case controller.IsDeleted(f):
		return c.dissolve(ctx, f, members)
	}
	if err := c.env.AddFinalizer(ctx, f); err != nil {
		return 0, err
	}
	next, err := c.plan(ctx, f, members)
	if errors.Is(err, errRendering) {
		wait, err := c.awaitRuns(ctx, f)
		return decision.Sooner(wait, next.Wait), err
	}
	if notReady, ok := errors.AsType[*decision.NotReadyError](err); ok {
		wait, err := c.block(ctx, f, notReady)
		return decision.Sooner(wait, next.Wait), err
	}
	if err != nil {
		return 0, err
	}
	if f.Annotations[fleetv1.RollbackAnnotation] != next.Status.Rollout.ID { // or the return of that rollout would revive it
		if err := c.env.RemoveAnnotation(ctx, f, fleetv1.RollbackAnnotation); err != nil {
			return 0, err
		}
	}
	return next.Wait, c.act(ctx, f, next)
}

func invalid(message string) error {
	return &decision.NotReadyError{Reason: invalidFleetReason, Message: message, Stalled: true}
}

func sourceOf(f *fleetv1.Fleet) controller.Ref {
	return controller.SourceOf(f.Namespace, &f.Spec.Template.Spec)
}

// sourceView returns the Fleet's source, once that has an artifact.
func (c *Controller) sourceView(ctx context.Context, f *fleetv1.Fleet) (sourcespec.View, error) {
	ref := sourceOf(f)
	if err := c.env.Options.CheckSourceAccess(f.Namespace, ref); err != nil {
		return sourcespec.View{}, err
	}
	view, err := source.Get(ctx, c.env, ref)
	if client.IgnoreNotFound(err) != nil {
		return view, err
	}
	if err != nil || view.GetArtifact() == nil {
		return view, decision.NotReady(meta.ArtifactFailedReason, source.MissingPrefix+"'%s' not found, or it has no artifact yet", ref)
	}
	return view, nil
}

// act saves the status first: a member must not move to a rollout that a restart would know nothing of.
func (c *Controller) act(ctx context.Context, f *fleetv1.Fleet, next step) error {
	status := c.newStatus(f)
	noted := noteRequests(ctx, c.env, f)
	f.Status = *next.Status.DeepCopy()
	f.Status.Requests = noted
	markPhase(f, next)
	if err := status.Save(ctx); err != nil {
		return err
	}
	errs := []error{c.writeMembers(ctx, f, next.Write)}
	for _, removal := range next.Remove {
		errs = append(errs, client.IgnoreNotFound(c.removeMember(ctx, f, removal)))
	}
	return errors.Join(errs...)
}

func (c *Controller) block(ctx context.Context, f *fleetv1.Fleet, notReady *decision.NotReadyError) (wait time.Duration, err error) {
	status := c.newStatus(f)
	f.Status.ObservedGeneration = f.Generation
	if notReady.Stalled {
		controller.ConditionsOf(f).MarkStalled(notReady.Reason, notReady.Message)
	} else {
		controller.ConditionsOf(f).MarkFailed(notReady.Reason, notReady.Message)
	}
	if notReady.Reason == meta.DependencyNotReadyReason {
		wait = firstListWait
	}
	return wait, status.Save(ctx)
}

// dissolve removes the members of a deleted Fleet, and then lets it go.
func (c *Controller) dissolve(ctx context.Context, f *fleetv1.Fleet, members map[string]*api.Kustomization) (time.Duration, error) {
	deletedWith, err := c.env.DeletedWith(ctx, f)
	if err != nil {
		return 0, err
	}
	if len(members) == 0 {
		return 0, c.finalize(ctx, f, deletedWith)
	}
	gate, err := c.newGate(ctx, f)
	if err != nil {
		return 0, err
	}
	isChange := deletedWith == "" && rollout.DeletesWorkloads(f) && gate.set.MayHold()
	isRestored := false
	if isChange {
		isRestored, err = policies.IsRestored(ctx, c.env, f)
		if err != nil {
			return 0, err
		}
	}
	policy := rollout.DeletionPolicy(f)
	if deletedWith != "" || isRestored {
		policy = kustomizev1.DeletionPolicyOrphan
	}
	next := step{Step: rollout.Dissolve(f, members, policy)}
	if isChange && !isRestored && !gate.judgeDeletion(ctx, members) {
		next = step{Step: rollout.Step{Status: *f.Status.DeepCopy()}}
	}
	gate.finish(&next, nil)
	return next.Wait, c.act(ctx, f, next)
}

// finalize ends the deletion of a Fleet. It asks the API server, since the cache may lack a
// new member, which would then apply for good. That member's arrival in the cache leads to another reconcile.
func (c *Controller) finalize(ctx context.Context, f *fleetv1.Fleet, deletedWith string) error {
	var labelled api.KustomizationList
	err := c.env.Live.List(ctx, &labelled, client.InNamespace(f.Namespace), client.MatchingLabels{rollout.FleetLabel: f.Name})
	if err != nil || slices.ContainsFunc(labelled.Items, func(k api.Kustomization) bool { return isMemberOf(&k, f) }) {
		return err
	}
	if deletedWith != "" && controller.HasFinalizer(f) {
		c.env.EmitLeftInPlace(f, deletedWith, "its clusters' workloads")
	}
	return c.env.RemoveFinalizer(ctx, f)
}
