// Package policies connects the decisions of package policy to a cluster. It reads the ChangePolicies for the
// controllers of Kustomizations, HelmReleases and Fleets, and writes the policies' own status. Start at [Selecting].
package policies

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/requests"
)

// Selecting returns the policies that select an object, and notes them in the object's status.
func Selecting(ctx context.Context, env *controller.Env, object client.Object, status *api.ChangeStatus) (policy.Set, error) {
	all, err := List(ctx, env)
	if err != nil {
		return nil, err
	}
	set := policy.Select(all, object, status.Policies)
	status.Policies = set.Refs()
	return set, nil
}

// Of is [Selecting] for a Kustomization or a HelmRelease. A member has the policies of its Fleet, and those that it has inherited.
func Of(ctx context.Context, env *controller.Env, object client.Object, status *api.ChangeStatus) (policy.Set, error) {
	k, isKustomization := object.(*api.Kustomization)
	if !isKustomization || k.Spec.Member == nil {
		return Selecting(ctx, env, object, status)
	}
	f := &fleet.Fleet{}
	err := env.Client.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: k.Spec.Member.Fleet}, f, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return Selecting(ctx, env, object, status)
	}
	if err != nil {
		return nil, err
	}
	inherited := slices.DeleteFunc(slices.Clone(status.Policies), func(ref api.PolicyRef) bool { return ref.Through == "" })
	status.Policies = slices.Concat(f.Status.Policies, inherited)
	return Selecting(ctx, env, f, status)
}

// List returns the policies of all namespaces. They must not be changed.
func List(ctx context.Context, env *controller.Env) ([]changepolicy.ChangePolicy, error) {
	var all changepolicy.ChangePolicyList
	err := env.Client.List(ctx, &all, client.UnsafeDisableDeepCopy)
	return all.Items, err
}

// Decide is [policy.Set.Decide] for now. It also finds out whether the API server vouches for the name in each new approval.
func Decide(ctx context.Context, env *controller.Env, set policy.Set, render policy.Render, saved *api.PendingChange) *api.PendingChange {
	change := set.Decide(render, saved, time.Now())
	for i := len(render.Approvals); i < len(change.Approvals); i++ {
		approval := &change.Approvals[i]
		approval.User = controller.Clip(approval.User)
		approval.Reason = controller.Clip(approval.Reason)
		known := cmp.Or(saved, &api.PendingChange{}).Approvals
		j := slices.IndexFunc(known, func(other api.Request) bool {
			other.Vouched = false
			return reflect.DeepEqual(other, *approval)
		})
		if j >= 0 {
			approval.Vouched = known[j].Vouched
			continue
		}
		named := set[slices.IndexFunc(set, func(selecting policy.Selecting) bool { return selecting.Name == approval.Policy })]
		approval.Vouched = refusesFalseName(ctx, env, named.Policy)
	}
	for i := range change.Holds {
		change.Holds[i].Message = controller.Clip(change.Holds[i].Message)
	}
	return change
}

// refusesFalseName tries the admission policy with a dry run.
func refusesFalseName(ctx context.Context, env *controller.Env, target *changepolicy.ChangePolicy) bool {
	forged := target.DeepCopy()
	forged.Status.Approvals = []changepolicy.Approval{{Kind: "Probe", Name: "probe", User: "nobody " + time.Now().String(), Since: metav1.NowMicro(), Time: metav1.Now()}}
	return requests.IsRefusalBy(requests.ApproversPolicyName, env.Client.Status().Patch(ctx, forged, client.MergeFrom(target), client.DryRunAll))
}

// HeldMessage says why a change is held and, if that helps, how to approve it.
func HeldMessage(change *api.PendingChange, owner controller.Ref) string {
	message := change.Revision + ": " + change.Why()
	if change.IsHeldFor(api.NeedsApproval) {
		message += ". To see it: sluice approve " + owner.Argument() + " --change --dry-run"
	}
	return strings.TrimPrefix(message, ": ")
}

// EmitHeld emits an Event if a change is newly held, or is held for other reasons than before.
func EmitHeld(events controller.EventRecorder, before, now *api.PendingChange, owner controller.Ref) {
	isKnown := before.IsHeld() && now.IsHeld() && before.Digest == now.Digest && slices.Equal(before.Holds, now.Holds)
	switch {
	case !now.IsHeld() || isKnown:
	case now.IsHeldFor(api.InvalidPolicy):
		events.Warning(api.ChangeHeldReason, HeldMessage(now, owner))
	default:
		events.Normal(api.ChangeHeldReason, HeldMessage(now, owner))
	}
}

// Watch has control reconcile the objects of a list's kind when a policy of their namespace changes, or approves them.
func Watch(control *builder.Builder, env *controller.Env, kind string, newList func() client.ObjectList) {
	beside := func(ctx context.Context, changed client.Object) []reconcile.Request {
		return env.ListRequests(ctx, newList(), client.InNamespace(changed.GetNamespace()))
	}
	approved := func(_ context.Context, changed client.Object) (named []reconcile.Request) {
		approving, _ := changed.(*changepolicy.ChangePolicy)
		for _, approval := range approving.Status.Approvals {
			if approval.Kind == kind {
				named = append(named, controller.Requests(policy.KeyOf(changed.GetNamespace(), approval.Name))...)
			}
		}
		return named
	}
	edited := controller.OnChangeOf(func(changed *changepolicy.ChangePolicy) [2]int64 {
		return [2]int64{changed.Generation, cmp.Or(changed.Status.Working, &changepolicy.WorkingSelector{}).Generation}
	})
	control.Watches(&changepolicy.ChangePolicy{}, handler.EnqueueRequestsFromMapFunc(beside), edited).
		Watches(&changepolicy.ChangePolicy{}, handler.EnqueueRequestsFromMapFunc(approved))
}
