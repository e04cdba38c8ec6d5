package kustomization

// A rollback that an annotation asks for has these states:
//
//   - Holding: the inputs are those in status.rollback, or cannot be read. Runs apply the recorded render.
//   - Rechecking: the inputs have changed, and a run renders them as far as the gate. The rejected
//     render leads back to Holding. A failed one leaves the cluster as it is.
//   - Ended: any other render has reached the gate, or the annotation is gone.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
)

// duringRollback returns the inputs of a Kustomization that has the rollback annotation. Current is what they would be without it.
func duringRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run, current runInputs) runInputs {
	held, err := heldRollback(ctx, env, k, current)
	if err != nil {
		return runInputs{err: err}
	}
	if held == nil {
		return current
	}
	inputsChanged := current.err == nil && current.digest() != held.Inputs
	if inputsChanged && !k.Spec.Suspend {
		// A log that lacks the run may be a new one, in which the rejected render has another digest.
		target, err := findRender(ctx, env, k, newest, held.Run)
		if err != nil {
			return runInputs{err: err}
		}
		current.rechecked = held
		current.rolledBackTo = stages.ObjectsSlot.Digest(env.Engine.Payloads(target))
		return current
	}
	in := newInputs(ctx, env, k)
	in.rollback = held
	if in.err == nil {
		in.err = in.addRollback(ctx, env, k, newest)
	}
	return in
}

// heldRollback joins the annotation with what the status knows of it. It returns nil if the rollback has ended.
func heldRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, current runInputs) (*api.Rollback, error) {
	text := k.Annotations[api.RollbackAnnotation]
	requested, valid := api.ParseRollback(text)
	if !valid {
		return nil, decision.NotReady(rollbackFailedReason, "the annotation %s must read 'RUN while REVISION', not %q", api.RollbackAnnotation, controller.Clip(text))
	}
	forThisRevision := cmp.Or(current.sourceRevision, requested.While) == requested.While
	saved := k.Status.Rollback
	// The controller removes only the command's annotations. Another must not start the rollback again once it has ended.
	if saved == nil && !forThisRevision && !controller.IsSetByCommand(k, api.RollbackAnnotation) {
		return nil, nil
	}
	held := requested
	var err error
	isKnown := saved != nil && saved.Run == requested.Run && saved.Rejected != ""
	if isKnown {
		held = *saved
	} else {
		held.Rejected, err = newestRender(ctx, env, k)
	}
	// A request for the very revision at hand needs no recheck, so that it is applied at once.
	isNew := held.Inputs == "" || held.While != requested.While
	if isNew && forThisRevision && current.err == nil {
		held = current.confirm(held)
	}
	held.Reason = controller.Clip(k.Annotations[api.RollbackReasonAnnotation])
	return &held, err
}

// newestRender returns the digest of the objects that k last rendered from its source.
func newestRender(ctx context.Context, env *controller.Env, k *api.Kustomization) (string, error) {
	found, err := newestWhere(ctx, env, controller.RunKey(k), func(run *controller.Run) (bool, error) {
		_, rendered := run.Render()
		return rendered && !isRollback(run), nil
	})
	if found == nil {
		return "", err
	}
	return stages.ObjectsSlot.Digest(found.Payloads()), nil
}

// digest changes with anything that could change the render.
func (in runInputs) digest() string {
	p := in.payloads
	parts := fmt.Sprintln(stages.SourceSlot.Digest(p), stages.SpecSlot.Digest(p), stages.VariablesSlot.Digest(p), stages.CredentialsSlot.Digest(p))
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(parts)))
}

// confirm returns the rollback as one that holds for these inputs.
func (in runInputs) confirm(held api.Rollback) api.Rollback {
	held.While = in.sourceRevision
	held.Inputs = in.digest()
	return held
}

// describeRollback adds to the facts what the inputs and the newest run say of a rollback.
func describeRollback(seen *decision.Inputs, in runInputs, newest *controller.Run) {
	seen.Rollback = in.rollback != nil
	rendered := stages.ObjectsSlot.Digest(newest.Payloads())
	switch {
	case in.rechecked != nil:
		// The two digests are equal if the rollback only got around a commit that did not build.
		seen.Recheck = &decision.Recheck{Rejected: rendered == in.rechecked.Rejected && rendered != in.rolledBackTo}
		if seen.Change == decision.RollbackEnded {
			seen.Change = decision.RollbackRecheck
		}
	case seen.Change == decision.Rollback && newest.Trigger() == decision.RollbackRecheck && rendered == in.rollback.Rejected:
		seen.Change = decision.RollbackKept
	}
}

// awaitsRollback reports whether a suspended Kustomization has a rollback yet to apply. It is applied once, and then left alone.
func awaitsRollback(ctx context.Context, env *controller.Env, k *api.Kustomization, newest *controller.Run) (bool, error) {
	requested, valid := api.ParseRollback(k.Annotations[api.RollbackAnnotation])
	if !valid || controller.IsDeleted(k) {
		return false, nil
	}
	hasEnded := k.Status.Rollback == nil && !controller.IsSetByCommand(k, api.RollbackAnnotation)
	if hasEnded {
		return false, nil
	}
	if isRollbackTo(newest, requested.Run) && newest.Owner.Generation == k.Generation {
		return !newest.Ended(), nil
	}
	admitted, err := newestWhere(ctx, env, controller.RunKey(k), func(run *controller.Run) (bool, error) { return run.Passed(stages.Gate), nil })
	return admitted == nil || !isRollbackTo(admitted, requested.Run), err
}

// endRollback removes the request, or the next reconcile would start the rollback again.
func (r *reconciliation) endRollback(ctx context.Context) error {
	err := errors.Join(
		r.c.env.RemoveAnnotation(ctx, r.object, api.RollbackReasonAnnotation),
		r.c.env.RemoveAnnotation(ctx, r.object, api.RollbackAnnotation),
	)
	if err == nil {
		r.object.Status.Rollback = nil
	}
	return err
}
