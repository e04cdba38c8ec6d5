package source

import (
	"context"
	"errors"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Register adds the controllers of all the kinds of source that the cluster has.
func Register(ctx context.Context, mgr manager.Manager, env *controller.Env) error {
	var errs []error
	for _, kind := range controller.ServedSourceKinds(mgr) {
		if kind.Name != sourcev1.HelmRepositoryKind { // only whoever fetches a HelmChart reads an index
			errs = append(errs, (&mirror{env: env, kind: kind}).register(mgr))
		}
	}
	for _, kind := range FetchedKinds(mgr, env.Options.Scope) {
		fetches := &fetcher{env: env, kind: kind, reported: lru.New(failingSources)}
		errs = append(errs, fetches.register(ctx, mgr), takeover{fetches}.register(mgr))
	}
	return errors.Join(errs...)
}

// FetchedKinds returns the kinds of source that the cluster has, and that Sluice fetches.
func FetchedKinds(mgr manager.Manager, scope controller.Scope) []sourcespec.Kind {
	return slices.DeleteFunc(controller.ServedSourceKinds(mgr), func(kind sourcespec.Kind) bool { return scope.FluxSources || kind.External })
}

func (c *fetcher) register(ctx context.Context, mgr manager.Manager) error {
	control := controller.NewBuilder(mgr, c.kind.Name).
		For(c.kind.New(), c.env.OnRequest()).
		WatchesRawSource(c.env.WatchRuns(c.kind.Name, controller.Itself))
	err := c.env.WatchReferences(ctx, mgr, control, c.kind.New(), referencesOf)
	if err != nil {
		return err
	}
	switch c.kind.Name {
	case sourcev1.GitRepositoryKind:
		err = c.watchIncludes(ctx, mgr, control)
	case sourcev1.OCIRepositoryKind:
		err = c.watchPullSecrets(ctx, mgr, control)
	case sourcev1.HelmChartKind:
		err = c.watchChartSources(ctx, mgr, control)
	}
	if err != nil {
		return err
	}
	return control.Complete(c.env.Pausable(c))
}
