package controller

import (
	"context"
	"math"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/store"
)

// LastFullApply returns the newest event with which an owner has applied a render in full, or the zero Entry.
func (e *Env) LastFullApply(ctx context.Context, owner bus.Key) (store.Entry, error) {
	return history.New(e.Engine.Bus, e.Engine.Content).LastApply(ctx, owner, math.MaxInt64)
}
