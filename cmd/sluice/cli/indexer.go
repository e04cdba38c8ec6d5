package cli

import (
	"context"

	"go.uber.org/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history"
)

// addIndexer keeps the history's index current, so that a query has little to catch up on.
func addIndexer(mgr manager.Manager, runs *engine.Engine, logger *zap.Logger) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return history.New(runs.Bus, runs.Content).Maintain(ctx, func(err error) { logger.Warn("cannot index the log", zap.Error(err)) })
	}))
}
