package source

import (
	"context"
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/internal/controller"
)

// Register adds the controllers of all the kinds of source that the cluster has.
func Register(ctx context.Context, mgr manager.Manager, env *controller.Env) error {
	var errs []error
	for _, kind := range controller.ServedSourceKinds(mgr) {
		if kind.Name != sourcev1.HelmRepositoryKind { // only whoever fetches a HelmChart reads an index
			errs = append(errs, (&mirror{env: env, kind: kind}).register(mgr))
		}
		if !env.Options.Scope.FluxSources && !kind.External {
			errs = append(errs, (&fetcher{env: env, kind: kind}).register(ctx, mgr))
		}
	}
	return errors.Join(errs...)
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
