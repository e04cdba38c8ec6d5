package controller

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// Supersede ends the run, unless it has ended or a worker may be writing for it.
func (r *Run) Supersede(ctx context.Context, why string) error {
	if r.Ended() || r.Phase() == decision.Writing {
		return nil
	}
	return r.conclude(ctx, fmt.Errorf("%w: %s", stages.ErrSuperseded, why))
}

// Refuse fails a run that waits at the gate.
func (r *Run) Refuse(ctx context.Context, why string) error {
	return r.conclude(ctx, stages.Fail(meta.ReconciliationFailedReason, errors.New(why)))
}

func (r *Run) conclude(ctx context.Context, cause error) error {
	entry, err := r.engine.Conclude(ctx, r.Last(), "", cause)
	if err == nil {
		r.Events = append(r.Events, entry)
	}
	return err
}

// PassThrough records that the run has passed the stages up to last, and has gained outputs.
func (r *Run) PassThrough(ctx context.Context, last stages.Name, outputs *stages.Payloads, summary string, requests ...store.Request) error {
	entry, err := r.engine.ConcludeThrough(ctx, r.Last(), last, outputs, summary, requests...)
	if err == nil {
		r.Events = append(r.Events, entry)
	}
	return err
}

// StartNext appends the first event of the object's next run, and makes r that run.
func (r *Run) StartNext(ctx context.Context, plan engine.Plan, owner stages.Owner) error {
	first, err := r.engine.Start(ctx, plan)
	if err == nil {
		r.Events = store.Run{first}
		r.Owner = owner
	}
	return err
}
