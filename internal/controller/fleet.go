package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

const invalidFleetReason = "InvalidFleet"

// fleets reconciles Fleets. It starts no run: it gives each cluster a
// Kustomization, a member, and moves that to a new rollout when its turn comes.
type fleets struct {
	access
	noCrossNamespaceRefs bool
	// guarded has a person approve before most clusters lose their workloads.
	guarded bool
	// clusterAPI is nil if the cluster does not serve it.
	clusterAPI *clusterAPI
}

func (c *fleets) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	f := &fleet.Fleet{}
	if err := c.live.Get(ctx, request.NamespacedName, f); err != nil || !c.scope.selects(f) {
		return requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	members, err := c.membersOf(ctx, request.NamespacedName)
	if err == nil {
		err = c.bringAlong(ctx, f, members)
	}
	if err != nil {
		return requeue(ctx, 0, err)
	}
	if !f.DeletionTimestamp.IsZero() {
		if len(members) == 0 {
			return requeue(ctx, 0, c.letGo(ctx, f))
		}
		return requeue(ctx, 0, c.take(ctx, f, rollout.Dissolve(f, members)))
	}
	if err := c.editFinalizers(ctx, f, controllerutil.AddFinalizer); err != nil {
		return requeue(ctx, 0, err)
	}
	wait, err := c.step(ctx, f, members)
	return requeue(ctx, wait, err)
}

func (c *fleets) step(ctx context.Context, f *fleet.Fleet, members map[string]*api.Kustomization) (wait time.Duration, err error) {
	next, err := c.decide(ctx, f, members)
	if blocked, ok := errors.AsType[*obstacle](err); ok {
		saved := f.Status.DeepCopy()
		if showBlockedFleet(f, blocked); blocked.reason == meta.DependencyNotReadyReason {
			wait = firstListWait
		}
		return wait, c.save(ctx, f, saved)
	}
	if err != nil {
		return 0, err
	}
	if f.Annotations[fleet.RollbackAnnotation] != next.Status.Rollout.ID { // or that rollout's return would revive it
		if err := c.withdraw(ctx, f, fleet.RollbackAnnotation); err != nil {
			return 0, err
		}
	}
	return next.Wait, c.take(ctx, f, next)
}

// take saves the status first: a member must not move to a rollout that a restart would know nothing of.
func (c *fleets) take(ctx context.Context, f *fleet.Fleet, next rollout.Step) (err error) {
	saved := f.Status.DeepCopy()
	f.Status = next.Status
	showFleet(f, next.Message)
	if err := c.save(ctx, f, saved); err != nil {
		return err
	}
	for _, member := range next.Write {
		err = errors.Join(err, c.write(ctx, f, member))
	}
	for _, dismissal := range next.Dismiss {
		err = errors.Join(err, client.IgnoreNotFound(c.dismiss(ctx, f, dismissal)))
	}
	return err
}

func (c *fleets) decide(ctx context.Context, f *fleet.Fleet, members map[string]*api.Kustomization) (rollout.Step, error) {
	template := &api.Kustomization{ObjectMeta: f.ObjectMeta, Spec: f.Spec.Template.Spec}
	kind, name := template.Spec.SourceRef.Kind, sourceOf(template)
	if c.noCrossNamespaceRefs && name.Namespace != f.Namespace {
		return rollout.Step{}, foreignSource(applierOf(template).source)
	}
	source, err := c.cachedSource(ctx, kind, name)
	if apierrors.IsNotFound(err) || err == nil && source.GetArtifact() == nil {
		return rollout.Step{}, &obstacle{meta.ArtifactFailedReason, fmt.Sprintf(sourceAwaited+"'%s/%s' not found, or it has no artifact yet", kind, name)}
	}
	if err != nil {
		return rollout.Step{}, err
	}
	all, err := c.clustersIn(ctx, f.Namespace)
	if err != nil {
		return rollout.Step{}, err
	}
	var next rollout.Step
	clusters, err := rollout.Select(f, all)
	if err == nil {
		next, err = rollout.Next(f, clusters, members, rollout.New(f, *source.GetArtifact()))
	}
	if err != nil {
		return next, &obstacle{invalidFleetReason, err.Error()}
	}
	next.SeeOff(f, clusters, members, c.guarded, time.Now())
	for _, member := range next.Write {
		taken := &api.Kustomization{}
		if c.client.Get(ctx, client.ObjectKeyFromObject(member), taken) == nil && cmp.Or(taken.Spec.Member, &api.Membership{}).Fleet != f.Name {
			return next, &obstacle{invalidFleetReason, fmt.Sprintf("the Kustomization %s exists, and is not this Fleet's", member.Name)}
		}
	}
	return next, nil
}

func showFleet(f *fleet.Fleet, message string) {
	state, reason := conditions{&f.Status.Conditions, f.Generation}, string(f.Status.Phase)
	f.Status.ObservedGeneration = f.Generation
	switch f.Status.Phase {
	case fleet.Complete:
		state.succeeded(reason, message)
	case fleet.Halted, fleet.RolledBack:
		state.stalled(reason, message)
	default:
		state.progressing(message, message)
		state.set(meta.ReadyCondition, metav1.ConditionUnknown, reason, message)
	}
}

func showBlockedFleet(f *fleet.Fleet, blocked *obstacle) {
	f.Status.ObservedGeneration = f.Generation
	if state := (conditions{&f.Status.Conditions, f.Generation}); blocked.reason == meta.ArtifactFailedReason || blocked.reason == meta.DependencyNotReadyReason {
		state.failed(blocked.reason, blocked.message)
	} else {
		state.stalled(blocked.reason, blocked.message)
	}
}

func (c *fleets) save(ctx context.Context, f *fleet.Fleet, saved *fleet.Status) error {
	settle(f.Status.Conditions, saved.Conditions)
	if equality.Semantic.DeepEqual(&f.Status, saved) {
		return nil
	}
	if err := c.client.Status().Update(ctx, f); err != nil {
		return err
	}
	was, is := readyOf(saved.Conditions), readyOf(f.Status.Conditions)
	h := herald{c.access, f, fleet.Group, map[string]string{eventv1.MetaRevisionKey: f.Status.Rollout.Revision}}
	if code := f.Status.RemovalCode; code != "" && code != saved.RemovalCode {
		h.say(corev1.EventTypeWarning, api.DeletionsHeldCondition, is.Message)
	}
	if was.Reason != is.Reason || saved.Wave != f.Status.Wave || saved.Rollout.ID != f.Status.Rollout.ID {
		eventType := corev1.EventTypeNormal
		if is.Status == metav1.ConditionFalse && is.Reason != meta.ArtifactFailedReason {
			eventType = corev1.EventTypeWarning
		}
		h.say(eventType, is.Reason, is.Message)
	}
	return nil
}
