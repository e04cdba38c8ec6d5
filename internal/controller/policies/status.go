package policies

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	concerned := func(ctx context.Context, object client.Object) []reconcile.Request {
		requests := env.ListRequests(ctx, &changepolicy.ChangePolicyList{}, client.InNamespace(object.GetNamespace()))
		for _, ref := range changeStatusOf(object).Policies {
			requests = append(requests, controller.Requests(policy.KeyOf(object.GetNamespace(), ref.Name))...)
		}
		return requests
	}
	edited := controller.OnChangeOf(func(object client.Object) string {
		return fmt.Sprint(object.GetGeneration(), labels.FormatLabels(object.GetLabels()), changeStatusOf(object).Policies)
	})
	control := controller.NewBuilder(mgr, changepolicy.Kind).For(&changepolicy.ChangePolicy{})
	for _, kind := range selectable {
		control.Watches(kind, handler.EnqueueRequestsFromMapFunc(concerned), edited)
	}
	return control.Complete(env.Pausable(writer))
}

// Reconcile implements [reconcile.Reconciler].
func (w *statusWriter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := &changepolicy.ChangePolicy{}
	if err := w.env.Client.Get(ctx, request.NamespacedName, object); err != nil || !w.env.Options.Scope.Selects(object) {
		return controller.Requeue(ctx, 0, client.IgnoreNotFound(err))
	}
	var all []client.Object
	for _, empty := range w.lists {
		list, _ := empty.DeepCopyObject().(client.ObjectList)
		found, err := w.env.ListCached(ctx, list)
		if err != nil {
			return controller.Requeue(ctx, 0, err)
		}
		all = append(all, found...)
	}
	status := controller.NewStatus(w.env, object, func(_ context.Context, before *changepolicy.ChangePolicy) error {
		if failure, isNew := controller.NewFailure(before, object); isNew {
			w.env.EventsFor(object, fleet.Group).Warning(failure.Reason, failure.Message)
		}
		return nil
	})
	markPolicy(object, all, w.env.Options.Scope.Helm)
	return controller.Requeue(ctx, 0, status.Save(ctx))
}

// changeStatusOf takes an object of a kind that a policy can select.
func changeStatusOf(object client.Object) *api.ChangeStatus {
	if f, isFleet := object.(*fleet.Fleet); isFleet {
		return &f.Status.ChangeStatus
	}
	return &controller.ApplierOf(object).Runs.ChangeStatus
}

func refOf(object client.Object) controller.Ref {
	if _, isFleet := object.(*fleet.Fleet); isFleet {
		return controller.NewRef(fleet.Kind, object.GetNamespace(), object.GetName())
	}
	return controller.ApplierOf(object).Ref
}

// markPolicy takes the objects of all namespaces, since one of another may be taking over from a selected owner.
func markPolicy(object *changepolicy.ChangePolicy, all []client.Object, reconcilesReleases bool) {
	var beside []metav1.Object
	exists := map[controller.Ref]bool{}
	for _, other := range all {
		if other.GetNamespace() == object.Namespace {
			beside = append(beside, other)
			exists[refOf(other)] = true
		}
	}
	status := &object.Status
	status.ObservedGeneration = object.Generation
	dropApprovals(object, exists)
	mistake := markWorking(object, beside)
	covered := coverageOf(object, all, reconcilesReleases)
	status.Warnings = covered.warnings[:min(len(covered.warnings), maxWarnings)]

	state := controller.ConditionsOf(object)
	count := phrase.Count(covered.selected+covered.earlier, "object", "objects")
	// The last object that loses its label is no mistake of the selector, for as long as the policy holds that object.
	isSelectorKept := status.Working != nil && equality.Semantic.DeepEqual(&status.Working.Selector, object.Spec.Selector)
	switch problems := policy.Validate(object.Spec); {
	case len(problems) > 0:
		state.MarkStalled(policy.InvalidReason, controller.Clip(problems[0].Message)+". It holds every change of "+count)
	case mistake == nil && covered.earlier == 0:
		state.MarkReady(meta.SucceededReason, "It selects "+count)
	case mistake == nil, isSelectorKept && covered.selected == 0 && covered.earlier > 0:
		state.MarkReady(meta.SucceededReason, fmt.Sprintf("It selects %s, %d by earlier labels or owners", count, covered.earlier))
	case isSelectorKept && covered.selected == 0 && len(status.FormerOwners) > 0:
		state.MarkReady(meta.SucceededReason, "It selects no object, and covers what "+phrase.Count(len(status.FormerOwners), "deleted owner has", "deleted owners have")+" left behind")
	case covered.earlier > 0:
		message := fmt.Sprintf("spec.selector %s. The policy still covers %s, %d by its earlier selector or earlier labels", mistake.Message, count, covered.earlier)
		state.MarkStalled(changepolicy.SelectorMistakeReason, controller.Clip(message))
	default:
		state.MarkStalled(changepolicy.SelectorMistakeReason, controller.Clip("spec.selector "+mistake.Message))
	}
}

// markWorking makes the selector that of status.working, unless it is new and has a mistake. It returns the mistake, if any.
func markWorking(object *changepolicy.ChangePolicy, beside []metav1.Object) *policy.SelectorMistake {
	selector := object.Spec.Selector
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil || selector == nil {
		return nil // the policy is invalid, and selects all
	}
	var working *metav1.LabelSelector
	if object.Status.Working != nil {
		working = &object.Status.Working.Selector
	}
	mistake := policy.JudgeSelector(object, working, beside)
	if mistake == nil && !equality.Semantic.DeepEqual(selector, working) {
		object.Status.Working = &changepolicy.WorkingSelector{Selector: *selector.DeepCopy(), Generation: object.Generation}
	}
	return mistake
}

// coverage is what a policy has a say in.
type coverage struct {
	// selected counts the objects that spec.selector picks, and earlier those that are under the policy all the same.
	selected, earlier int
	warnings          []string
}

func coverageOf(object *changepolicy.ChangePolicy, all []client.Object, reconcilesReleases bool) (covered coverage) {
	only := []changepolicy.ChangePolicy{*object}
	for _, other := range all {
		set := policy.Select(only, other, changeStatusOf(other).Policies)
		if len(set) == 0 {
			continue
		}
		selecting := set[0]
		k, isKustomization := other.(*api.Kustomization)
		goesByFleet := isKustomization && k.Spec.Member != nil && selecting.Through == ""
		if goesByFleet {
			continue
		}
		if selecting.ByEarlierLabels || selecting.ByEarlierSelector || selecting.Through != "" {
			covered.earlier++
		} else {
			covered.selected++
		}
		switch ref := refOf(other); {
		case ref.Namespace != object.Namespace: // the policy's readers may have no right to its name
		case ref.Kind == helmv2.HelmReleaseKind && !reconcilesReleases:
			covered.warnings = append(covered.warnings, "it has no effect on "+ref.String()+", since serve runs without --helm")
		case selecting.ByEarlierLabels:
			covered.warnings = append(covered.warnings, ref.String()+" has lost the labels that it selects, and leaves it after one more change")
		case object.Spec.RollbackOnFailure && policy.ChecksNoHealth(other):
			covered.warnings = append(covered.warnings, "rollbackOnFailure has no effect on "+ref.String()+", which has neither wait nor healthChecks")
		}
	}
	slices.Sort(covered.warnings)
	return covered
}

// dropApprovals drops those of the objects that are gone.
func dropApprovals(object *changepolicy.ChangePolicy, exists map[controller.Ref]bool) {
	object.Status.Approvals = slices.DeleteFunc(object.Status.Approvals, func(approval changepolicy.Approval) bool {
		isElsewhere := policy.KeyOf(object.Namespace, approval.Name).Namespace != object.Namespace
		if isElsewhere {
			return time.Since(approval.Time.Time) > foreignApprovalsLast
		}
		return !exists[controller.NewRef(approval.Kind, object.Namespace, approval.Name)]
	})
}
