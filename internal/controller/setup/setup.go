// Package setup adds all the controllers to a manager. Start at [Controllers].
package setup

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/helmrelease"
	"github.com/sluice-gitops/sluice/internal/controller/kustomization"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/source"
)

// Controllers adds the controllers that are in the scope of env to mgr.
func Controllers(ctx context.Context, mgr manager.Manager, env *controller.Env) error {
	if err := addCRDKeepers(mgr, env); err != nil {
		return err
	}
	origins := reconciler.NewOrigins(env)
	snapshots := kustomization.NewSnapshots(env)
	err := errors.Join(addOutageMonitor(mgr, env), source.Register(ctx, mgr, env), policies.Register(mgr, env),
		fleet.Register(ctx, mgr, env), kustomization.Register(ctx, mgr, env, origins, snapshots))
	if err == nil && env.Options.Scope.Helm {
		err = helmrelease.Register(ctx, mgr, env, origins, snapshots.ForRelease)
	}
	if err == nil && len(env.Options.Plugins) > 0 {
		err = mgr.Add(newWatchdog(env))
	}
	return err
}
