package policies

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

const (
	// maxWarnings bounds a status.
	maxWarnings = 10
	// foreignApprovalsLast is how long a policy keeps the approval for an object of another namespace, which copies it at once.
	foreignApprovalsLast = 24 * time.Hour
)

// statusWriter says in each policy's status whether the policy is valid, and where it has no effect.
type statusWriter struct {
	env *controller.Env
	// lists has an empty list of each kind that a policy can select.
	lists []client.ObjectList
}

// Register adds the controller of ChangePolicies to mgr.
func Register(mgr manager.Manager, env *controller.Env) error {
	writer := &statusWriter{env: env, lists: []client.ObjectList{&api.KustomizationList{}, &fleet.FleetList{}}}
	selectable := []client.Object{&api.Kustomization{}, &fleet.Fleet{}}
	if controller.IsServed(mgr, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)) {
		writer.lists = append(writer.lists, &api.HelmReleaseList{})
		selectable = append(selectable, &api.HelmRelease{})
	}
	beside := func(ctx context.Context, object client.Object) []reconcile.Request {
		return env.ListRequests(ctx, &changepolicy.ChangePolicyList{}, client.InNamespace(object.GetNamespace()))
	}
	edited := controller.OnChangeOf(func(object client.Object) string {
		return fmt.Sprint(object.GetGeneration(), labels.FormatLabels(object.GetLabels()))
	})
	control := controller.NewBuilder(mgr, changepolicy.Kind).For(&changepolicy.ChangePolicy{})
	for _, kind := range selectable {
		control.Watches(kind, handler.EnqueueRequestsFromMapFunc(beside), edited)
	}
	return control.Complete(env.Pausable(writer))
}

// Reconcile implements [reconcile.Reconciler].
func (w *statusWriter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := &changepolicy.ChangePolicy{}
	if err := w.env.Client.Get(ctx, request.NamespacedName, object); err != nil || !w.env.Options.Scope.Selects(object) {
		return controller.Requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	var beside []client.Object
	for _, empty := range w.lists {
		list, _ := empty.DeepCopyObject().(client.ObjectList)
		found, err := w.env.ListCached(ctx, list, client.InNamespace(object.Namespace))
		if err != nil {
			return controller.Requeue(ctx, 0, err)
		}
		beside = append(beside, found...)
	}
	status := controller.NewStatus(w.env, object, func(_ context.Context, before *changepolicy.ChangePolicy) error {
		if failure, isNew := controller.NewFailure(before, object); isNew {
			w.env.EventsFor(object, fleet.Group).Warning(failure.Reason, failure.Message)
		}
		return nil
	})
	markPolicy(object, beside, w.env.Options.Scope.Helm)
	return controller.Requeue(ctx, 0, status.Save(ctx))
}

// markPolicy takes the objects of the policy's namespace. It also drops the approvals of those that are gone.
func markPolicy(object *changepolicy.ChangePolicy, beside []client.Object, reconcilesReleases bool) {
	exists := map[controller.Ref]bool{}
	var warnings []string
	selected := 0
	for _, other := range beside {
		ref := controller.ApplierOf(other).Ref
		if _, isFleet := other.(*fleet.Fleet); isFleet {
			ref = controller.NewRef(fleet.Kind, other.GetNamespace(), other.GetName())
		}
		exists[ref] = true
		if !policy.Picks(object.Spec, other) {
			continue
		}
		selected++
		if ref.Kind == helmv2.HelmReleaseKind && !reconcilesReleases {
			warnings = append(warnings, "it has no effect on "+ref.String()+", since serve runs without --helm")
		} else if object.Spec.RollbackOnFailure && policy.ChecksNoHealth(other) {
			warnings = append(warnings, "rollbackOnFailure has no effect on "+ref.String()+", which has neither wait nor healthChecks")
		}
	}
	if selected == 0 {
		warnings = append(warnings, "it selects no Kustomization, HelmRelease or Fleet of the namespace "+object.Namespace)
	}
	slices.Sort(warnings)
	status := &object.Status
	status.ObservedGeneration = object.Generation
	status.Warnings = warnings[:min(len(warnings), maxWarnings)]
	status.Approvals = slices.DeleteFunc(status.Approvals, func(approval changepolicy.Approval) bool {
		isElsewhere := policy.KeyOf(object.Namespace, approval.Name).Namespace != object.Namespace
		if isElsewhere {
			return time.Since(approval.Time.Time) > foreignApprovalsLast
		}
		return !exists[controller.NewRef(approval.Kind, object.Namespace, approval.Name)]
	})
	count := phrase.Count(selected, "object", "objects")
	if problems := policy.Validate(object.Spec); len(problems) > 0 {
		controller.ConditionsOf(object).MarkStalled(policy.InvalidReason, controller.Clip(problems[0].Message)+". It holds every change of "+count)
	} else {
		controller.ConditionsOf(object).MarkReady(meta.SucceededReason, "It selects "+count)
	}
}
