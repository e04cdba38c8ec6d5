package reconciler

import (
	"context"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/graph"
	"github.com/sluice-gitops/sluice/stages/kit/readiness"
)

// unwatchedPause is the time between looks at a dependency whose CRD came after this process started.
const unwatchedPause = 5 * time.Second

// Dependencies checks spec.dependsOn.
type Dependencies struct {
	env *controller.Env
	// watched are the kinds of dependency that the cluster had when this process started.
	watched []string
}

// NewDependencies includes HelmReleases if the cluster has their CRD, whoever reconciles them.
func NewDependencies(mgr manager.Manager, env *controller.Env) Dependencies {
	served := controller.Scope{Helm: controller.IsServed(mgr, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))}
	return Dependencies{env: env, watched: served.ApplierKinds()}
}

// Observe finds the first dependency that is not ready. Lags, if set, reports whether a Kustomization that is Ready is at the wrong revision.
func (d Dependencies) Observe(ctx context.Context, self controller.Applier, lags func(*api.Kustomization) bool) (*decision.Dependencies, error) {
	for i, ref := range self.Dependencies() {
		dependency := controller.NewApplier(ref.Kind)
		var fault string
		switch err := d.env.GetLive(ctx, ref.ObjectKey, dependency); {
		case apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
			fault = "not found"
		case err != nil:
			return nil, err
		default:
			fault = d.faultOf(ctx, self.Object, dependency, self.DependsOn[i].ReadyExpr, lags)
		}
		if fault != "" {
			notReady := decision.NotReady(meta.DependencyNotReadyReason, "dependency '%s' %s%s", nameFor(self, ref), fault, d.describeCycle(ctx, self, ref))
			return &decision.Dependencies{NotReady: notReady}, nil
		}
	}
	return &decision.Dependencies{}, nil
}

// faultOf says why a dependency is not ready, or returns "".
func (d Dependencies) faultOf(ctx context.Context, self, dependency client.Object, readyExpr string, lags func(*api.Kustomization) bool) string {
	if readyExpr != "" {
		if fault := faultByExpression(ctx, readyExpr, self, dependency); fault != "" || !d.env.Options.AdditiveReadyExpr {
			return fault
		}
	}
	switch k, isKustomization := dependency.(*api.Kustomization); {
	case !readinessOf(dependency).ready:
		return "is not ready"
	case isKustomization && lags != nil && lags(k):
		return "revision is not up to date"
	}
	return ""
}

func faultByExpression(ctx context.Context, readyExpr string, self, dependency client.Object) string {
	const fault = "is not ready according to readyExpr eval"
	expression, err := readiness.NewDependency(readyExpr)
	ready := false
	if err == nil {
		ready, err = expression.Ready(ctx, self, dependency)
	}
	switch {
	case err != nil:
		return fault + ": " + controller.Clip(err.Error())
	case !ready:
		return fault
	}
	return ""
}

// describeCycle returns the end of a message if dependency leads back to self, and else "".
func (d Dependencies) describeCycle(ctx context.Context, self controller.Applier, dependency controller.Ref) string {
	back := graph.Path(dependency, self.Ref, func(ref controller.Ref) []controller.Ref {
		object := controller.NewApplier(ref.Kind)
		if !slices.Contains(d.watched, ref.Kind) || d.env.Client.Get(ctx, ref.ObjectKey, object) != nil {
			return nil
		}
		return controller.ApplierOf(object).Dependencies()
	})
	if back == nil {
		return ""
	}
	names := []string{nameFor(self, self.Ref)}
	for _, ref := range back {
		names = append(names, nameFor(self, ref))
	}
	return ": dependsOn forms a cycle: " + strings.Join(names, " -> ")
}

// nameFor names another object in a message about self. It gives the kind only if that differs.
func nameFor(self controller.Applier, other controller.Ref) string {
	if other.Kind == self.Ref.Kind {
		return other.ObjectKey.String()
	}
	return other.String()
}

// PollAfter returns when to look again at a dependency that no watch reports on, or 0.
func (d Dependencies) PollAfter(self controller.Applier, notReady *decision.NotReadyError) time.Duration {
	unwatched := func(ref controller.Ref) bool { return !slices.Contains(d.watched, ref.Kind) }
	if notReady.Reason == meta.DependencyNotReadyReason && slices.ContainsFunc(self.Dependencies(), unwatched) {
		return unwatchedPause
	}
	return 0
}

// dependencyView is all that an object's dependents need to see of it.
type dependencyView struct {
	ready bool
	// inputMissing says that a rolled-back object will not render the revision that its dependents wait for.
	inputMissing bool
	// revision is that of a Kustomization.
	revision string
	// generation and waitsFor tell all the members of a cycle when it forms or is broken.
	generation int64
	waitsFor   string
}

func readinessOf(object client.Object) dependencyView {
	applier := controller.ApplierOf(object)
	view := dependencyView{generation: object.GetGeneration()}
	view.ready = *applier.ObservedGeneration == view.generation && controller.IsAvailable(applier.Object)
	ready := controller.Ready(applier.Object)
	view.inputMissing = ready.Reason == api.InputMissingReason
	if ready.Reason == meta.DependencyNotReadyReason {
		view.waitsFor = ready.Message
	}
	if k, ok := object.(*api.Kustomization); ok {
		view.revision = k.Status.LastAppliedRevision
	}
	return view
}
