package policies

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/graph"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// A change waits this long for a carrier's render, and then goes by the carrier's files.
const (
	renderWait = 2 * time.Minute
	// startWait is for a carrier that fails or checks health, and so may start no run soon.
	startWait = 5 * time.Second
)

// lastRender is a carrier's newest complete render. Its run has no owner if the log has none.
type lastRender struct {
	run *controller.Run
	// objects has only those that [policy.IsRelevant] passes.
	objects   kubeobj.Objects
	isApplied bool
}

func (r lastRender) exists() bool { return r.run.Owner.UID != "" }

func (r lastRender) tree() string { return stages.TreeSlot.Digest(r.run.Payloads()) }

func (s *Survey) lastRenderOf(ctx context.Context, carrier controller.Applier) (render lastRender, _ error) {
	entry, err := s.env.Engine.Log.LastCallFor(ctx, carrier.Key, string(stages.Gate))
	if err != nil {
		return render, err
	}
	render.run = s.env.RunOf(entry)
	owner, _, err := controller.Payload(ctx, render.run, stages.OwnerSlot)
	if err != nil || owner.UID != carrier.Object.GetUID() {
		return render, err
	}
	render.run.Owner = owner
	digest, err := RenderDigest(ctx, s.env, render.run)
	if err != nil {
		return render, err
	}
	// The status comes by the same watch as the children that the render has, so the cache has those too.
	render.isApplied = digest == carrier.Runs.AppliedDigest
	render.objects, err = cached(s.env, renderKey{stages.ObjectsSlot.Digest(render.run.Payloads())}, func() (kubeobj.Objects, error) {
		objects, _, err := controller.Payload(ctx, render.run, stages.ObjectsSlot)
		return slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool { return !policy.IsRelevant(object) }), err
	})
	return render, err
}

// uncached returns the policies of an applied render that the cache has yet to show, as the API server has them.
func (s *Survey) uncached(ctx context.Context, applied kubeobj.Objects) (found kubeobj.Objects, _ error) {
	namespace := s.change.Object.GetNamespace()
	for _, object := range applied {
		written, isPolicy := policy.Typed(object).(*changepolicy.ChangePolicy)
		if !isPolicy || cmp.Or(written.Namespace, namespace) != namespace {
			continue
		}
		isCached := func(known changepolicy.ChangePolicy) bool {
			return known.Name == written.Name && equality.Semantic.DeepEqual(known.Spec, written.Spec)
		}
		if slices.ContainsFunc(s.policies, isCached) {
			continue
		}
		live := &changepolicy.ChangePolicy{}
		if err := s.env.GetLive(ctx, client.ObjectKey{Namespace: namespace, Name: written.Name}, live); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err != nil {
			continue
		}
		live.SetGroupVersionKind(object.GroupVersionKind())
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(live)
		if err != nil {
			return nil, err
		}
		found = append(found, &unstructured.Unstructured{Object: fields})
	}
	return found, nil
}

// mayRenderSoon reports whether it is worth waiting for a carrier to render. Tree is what it has to render.
func (s *Survey) mayRenderSoon(ctx context.Context, carrier controller.Applier, tree string) (bool, error) {
	if !s.mayRunSoon(carrier) {
		return false, nil
	}
	run, err := s.env.NewestRun(ctx, carrier.Key)
	if err != nil {
		return false, err
	}
	input, _, err := controller.Payload(ctx, run, stages.SourceSlot)
	isOfSpec := run.Owner.UID == carrier.Object.GetUID() && run.Owner.Generation == carrier.Object.GetGeneration()
	if isOfSpec && input.Artifact != nil && input.Artifact.Tree == tree {
		return !run.Failed() && run.Trigger() != decision.Retry, err
	}
	mayNotStart := isHalted(carrier.Object, false) || run.Phase() == decision.Checking
	return !mayNotStart || time.Since(s.change.Since) < startWait, err
}

// mayRunSoon is false for a carrier that follows no commit, and once the change has waited for long enough.
func (s *Survey) mayRunSoon(carrier controller.Applier) bool {
	follows := !carrier.Suspended && *carrier.Rollback == nil && s.env.Options.Scope.Selects(carrier.Object)
	return follows && time.Since(s.change.Since) < renderWait
}

func isHalted(object controller.Object, isSuspended bool) bool {
	return isSuspended || controller.Ready(object).Status == metav1.ConditionFalse
}

// isTrusted keeps a tenant from holding up another with a policy that the tenant may not apply.
func (s *Survey) isTrusted(carrier client.Object) bool {
	for _, ancestor := range s.ancestors {
		if ancestor.Namespace == carrier.GetNamespace() {
			return true
		}
	}
	return carrier.GetNamespace() == s.change.Object.GetNamespace()
}

// hasAppliedPolicy reports whether the labels of a policy of the object's namespace name an owner.
func (s *Survey) hasAppliedPolicy(owner client.Object, ownerOf func(metav1.Object) (types.NamespacedName, bool)) bool {
	return slices.ContainsFunc(s.policies, func(applied changepolicy.ChangePolicy) bool {
		name, _ := ownerOf(&applied)
		return name == client.ObjectKeyFromObject(owner)
	})
}

func (s *Survey) isObject(other client.Object) bool {
	return other.GetUID() == s.change.Object.GetUID()
}

// addWaits fills [policy.Carrier.NeedsObject] and [policy.Carrier.DependsOnObject]. A change can be reverted until the carrier has
// applied, and a first apply cannot. Neither can the change that mends a failing descendant.
func (s *Survey) addWaits(ctx context.Context, carrier *policy.Carrier, owner controller.Applier) error {
	above, err := AncestorsOf(ctx, s.env, owner.Object)
	isBelowObject := slices.ContainsFunc(above, func(ancestor *api.Kustomization) bool { return s.isObject(ancestor) })
	mendsCarrier := isBelowObject && isHalted(owner.Object, owner.Suspended)
	carrier.DependsOnObject = s.dependsOnObject(ctx, owner)
	carrier.NeedsObject = mendsCarrier || (s.change.IsFirst && carrier.DependsOnObject)
	return err
}

func (s *Survey) dependsOnObject(ctx context.Context, carrier controller.Applier) bool {
	dependencies := func(ref controller.Ref) []controller.Ref {
		object := controller.NewApplier(ref.Kind)
		if s.env.Client.Get(ctx, ref.ObjectKey, object, client.UnsafeDisableDeepCopy) != nil {
			return nil
		}
		return controller.ApplierOf(object).Dependencies()
	}
	awaited := []controller.Ref{controller.ApplierOf(s.change.Object).Ref}
	for _, ancestor := range s.ancestors { // it may wait for the object's health
		awaited = append(awaited, controller.NewRef(kustomizev1.KustomizationKind, ancestor.Namespace, ancestor.Name))
	}
	return slices.ContainsFunc(awaited, func(ref controller.Ref) bool {
		return ref != carrier.Ref && graph.Path(carrier.Ref, ref, dependencies) != nil
	})
}

// addCarrier notes what an owner has yet to apply: its last render, and the drafts that it has not rendered.
func (s *Survey) addCarrier(ctx context.Context, owner controller.Applier, render lastRender, drafts kubeobj.Objects) (err error) {
	carrier := policy.Carrier{Name: owner.Ref.String(), Object: owner.Object, Rendered: render.objects, Drafts: drafts}
	if render.isApplied {
		carrier.Rendered, err = s.uncached(ctx, render.objects)
	}
	if err != nil || len(carrier.Rendered)+len(drafts) == 0 {
		return err
	}
	if s.isObject(owner.Object) {
		carrier.ChangesWorkloads, err = s.changesWorkloads(ctx, owner, render)
	} else {
		err = s.addWaits(ctx, &carrier, owner)
	}
	s.carriers = append(s.carriers, carrier)
	return err
}

func compareKeys(a, b *metav1.ObjectMeta) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
}
