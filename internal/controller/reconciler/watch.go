package reconciler

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/store"
)

// The indexes of dependencies. Each name is followed by the kind that is referred to.
const (
	byDependency = "dependency."
	byReadyExpr  = "readyExpr."
)

// Watches says what reconciles an object, beside what both kinds watch.
type Watches struct {
	Kind         string
	Dependencies Dependencies
	// SourceChanged passes the updates of a source that its users must see.
	SourceChanged builder.Predicates
	// References lists the ConfigMaps and Secrets that an object names.
	References func(client.Object) []controller.Reference
}

// NewBuilder starts a controller that reconciles an object when it changes, or its
// run, its source, its dependencies, or its ConfigMaps and Secrets.
func NewBuilder(ctx context.Context, mgr manager.Manager, env *controller.Env, watches Watches) (*builder.Builder, error) {
	var errs []error
	index := func(relation, kind string, refs func(controller.Applier) []controller.Ref) handler.MapFunc {
		referrers, err := env.Index(ctx, mgr, controller.NewApplier(watches.Kind), relation+kind, func(object client.Object) []client.ObjectKey {
			return controller.KeysOfKind(kind, refs(controller.ApplierOf(object))...)
		})
		errs = append(errs, err)
		return referrers
	}
	control := controller.NewBuilder(mgr, watches.Kind).
		For(controller.NewApplier(watches.Kind), env.OnRequest()).
		WatchesRawSource(env.WatchRuns(watches.Kind, controller.Itself)).
		WatchesRawSource(env.WatchRuns(watches.Kind+store.RepairSuffix, controller.Itself))
	policies.Watch(control, env, watches.Kind, func() client.ObjectList { return controller.NewApplierList(watches.Kind) })
	for _, kind := range watches.Dependencies.watched {
		dependents := index(byDependency, kind, controller.Applier.Dependencies)
		readers := index(byReadyExpr, kind, readByExpressions)
		control.Watches(controller.NewApplier(kind), handler.EnqueueRequestsFromMapFunc(dependents), controller.OnChangeOf(readinessOf)).
			Watches(controller.NewApplier(kind), handler.EnqueueRequestsFromMapFunc(readers), controller.OnChangeOf(client.Object.GetResourceVersion))
	}
	for _, kind := range controller.ServedSourceKinds(mgr) {
		users := index(controller.BySource, kind.Name, func(user controller.Applier) []controller.Ref { return []controller.Ref{user.Source} })
		control.Watches(kind.New(), handler.EnqueueRequestsFromMapFunc(users), watches.SourceChanged).
			WatchesRawSource(env.WatchRuns(source.MirrorKind(kind.Name), users))
	}
	errs = append(errs, policies.WatchParents(ctx, mgr, env, control, controller.NewApplier(watches.Kind)))
	errs = append(errs, env.WatchReferences(ctx, mgr, control, controller.NewApplier(watches.Kind), watches.References))
	return control, errors.Join(errs...)
}

// readByExpressions lists what a readyExpr reads. That includes the object itself, whose labels do not change its generation.
func readByExpressions(self controller.Applier) (refs []controller.Ref) {
	for i, ref := range self.Dependencies() {
		if self.DependsOn[i].ReadyExpr != "" {
			refs = append(refs, ref, self.Ref)
		}
	}
	return refs
}
