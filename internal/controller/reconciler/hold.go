package reconciler

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Hold is the state of a rollback. One that an annotation asks for is in one of these:
//
//   - Holding: the inputs are those in status.rollback, or cannot be read. Runs apply the recorded render.
//   - Rechecking: the inputs have changed, and a run renders them as far as the gate. The rejected
//     render leads back to Holding. A failed one leaves the cluster as it is.
//   - Ended: any other render has reached the gate, or the annotation is gone. This is the zero value.
type Hold struct {
	// Rollback is what status.rollback must say.
	Rollback   *api.Rollback
	Rechecking bool

	// rolledBackTo is the digest of the objects that the rollback applies. It is set while rechecking.
	rolledBackTo string
	offer        offer
}

// missingPause is the time between looks at a missing input. Most inputs also lead to a reconcile when they come back.
const missingPause = 30 * time.Second

// offer is what an object would render now if it were not rolled back.
type offer struct {
	revision string
	// digest changes with anything that could change the render. It is empty if the inputs cannot be read.
	digest string
	// missing says why they cannot be read, unless they are on their way.
	missing error
}

func offerOf(current Inputs) offer {
	notReady, isNotReady := errors.AsType[*decision.NotReadyError](current.Err)
	switch {
	case isNotReady && notReady.InProgress(), errors.Is(current.Err, controller.ErrNotYet):
		return offer{revision: current.Revision}
	case current.Err != nil:
		return offer{revision: current.Revision, missing: current.Err}
	}
	inputs := current.Payloads
	parts := fmt.Sprintln(stages.SourceSlot.Digest(inputs), stages.SpecSlot.Digest(inputs), stages.VariablesSlot.Digest(inputs),
		stages.ValuesSlot.Digest(inputs), stages.CredentialsSlot.Digest(inputs))
	return offer{revision: current.Revision, digest: fmt.Sprintf("%.16x", sha256.Sum256([]byte(parts)))}
}

// confirm returns the rollback as one that holds for this offer.
func (o offer) confirm(held api.Rollback) *api.Rollback {
	held.While = o.revision
	held.Inputs = o.digest
	return &held
}

// holdOf returns the state of the rollback that an object's annotation asks for.
func holdOf(ctx context.Context, env *controller.Env, self controller.Applier, newest *controller.Run, offer offer) (Hold, error) {
	held, err := heldRollback(ctx, env, self, offer)
	if err != nil || held == nil {
		return Hold{}, err
	}
	hold := Hold{Rollback: held, offer: offer}
	inputsChanged := offer.digest != "" && offer.digest != held.Inputs
	if !inputsChanged || self.Suspended {
		return hold, nil
	}
	if isByPolicy(self) { // a newer render may be held, and must not leave the unhealthy one in place
		if isDue, err := AwaitsRollback(ctx, env, self, newest); isDue || err != nil {
			return hold, err
		}
	}
	// A log that lacks the run may be a new one, in which the rejected render has another digest.
	target, err := findRender(ctx, env, self, newest, held.Run)
	hold.Rechecking = true
	hold.rolledBackTo = stages.ObjectsSlot.Digest(env.Engine.Payloads(target))
	return hold, err
}

// heldRollback joins the annotation with what the status knows of it. It returns nil if there is no rollback.
func heldRollback(ctx context.Context, env *controller.Env, self controller.Applier, offer offer) (*api.Rollback, error) {
	annotations := self.Object.GetAnnotations()
	text, annotated := annotations[api.RollbackAnnotation]
	if !annotated {
		return nil, nil
	}
	requested, valid := api.ParseRollback(text)
	if !valid {
		return nil, decision.NotReady(api.RollbackFailedReason, "the annotation %s must read 'RUN while REVISION', not %q", api.RollbackAnnotation, controller.Clip(text))
	}
	forThisRevision := cmp.Or(offer.revision, requested.While) == requested.While
	saved := *self.Rollback
	// The controller removes only the command's annotations. Another must not start the rollback again once it has ended.
	if saved == nil && !forThisRevision && !controller.IsSetByCommand(self.Object, api.RollbackAnnotation) {
		return nil, nil
	}
	held := &requested
	var err error
	isKnown := saved != nil && saved.Run == requested.Run && saved.Rejected != ""
	if isKnown {
		held = saved.DeepCopy()
	} else {
		held.Rejected, err = newestRender(ctx, env, self)
	}
	// A request for the very revision at hand needs no recheck, so that it is applied at once.
	isNew := held.Inputs == "" || held.While != requested.While
	isUnseen := held.Inputs == "" && isByPolicy(self) // the inputs may have changed during the health checks
	if isNew && forThisRevision && offer.digest != "" && !isUnseen {
		held = offer.confirm(*held)
	}
	held.Reason = controller.Clip(annotations[api.RollbackReasonAnnotation])
	return held, err
}

func isByPolicy(self controller.Applier) bool {
	return kubeobj.IsAnnotatedBy(self.Object, api.PolicyFieldManager, api.RollbackAnnotation)
}

// newestRender returns the digest of the objects that were last rendered from the object's source.
func newestRender(ctx context.Context, env *controller.Env, self controller.Applier) (string, error) {
	found, err := env.NewestRunWhere(ctx, self.Key, func(run *controller.Run) (bool, error) {
		_, rendered := run.Render()
		return rendered && !run.IsRollback(), nil
	})
	if found == nil {
		return "", err
	}
	return stages.ObjectsSlot.Digest(found.Payloads()), nil
}

// IsHolding reports whether the recorded render stands in for the source.
func (h Hold) IsHolding() bool { return h.Rollback != nil && !h.Rechecking }

// describe adds to the facts what the hold and the newest run say of a rollback.
func (h Hold) describe(seen *decision.Inputs, newest *controller.Run) {
	seen.Rollback = h.IsHolding()
	rendered := stages.ObjectsSlot.Digest(newest.Payloads())
	switch {
	case h.Rechecking:
		// The two digests are equal if the rollback only got around a commit that did not build.
		seen.Recheck = &decision.Recheck{Rejected: rendered == h.Rollback.Rejected && rendered != h.rolledBackTo}
		if seen.Change == decision.RollbackEnded {
			seen.Change = decision.RollbackRecheck
		}
	case seen.Change == decision.Rollback && newest.Trigger() == decision.RollbackRecheck && rendered == h.Rollback.Rejected:
		seen.Change = decision.RollbackKept
	}
}

// RecordHold puts the hold of the inputs in the status, if they were gathered. It must follow whatever makes the
// object Ready, since a rollback that lacks an input can never end by itself. It returns when to look again, or 0.
func RecordHold(object controller.Object, seen decision.Observation, inputs *Inputs) time.Duration {
	if seen.Inputs == nil || seen.Inputs.NotReady != nil {
		return 0
	}
	h := inputs.Hold
	*controller.ApplierOf(object).Rollback = h.Rollback
	if !h.IsHolding() || h.offer.missing == nil || !controller.IsAvailable(object) {
		return 0
	}
	message := fmt.Sprintf("the rollback to run %s holds, but no new render can start: %v", h.Rollback.Run, h.offer.missing)
	controller.ConditionsAt(object, controller.Ready(object).ObservedGeneration).MarkFailed(api.InputMissingReason, controller.Clip(message))
	return missingPause
}

// Conclude carries out [decision.KeepRollback] or [decision.EndRollback]. No event follows, so it returns when to reconcile again.
func (h Hold) Conclude(ctx context.Context, env *controller.Env, self controller.Applier, verdict decision.Action) (time.Duration, error) {
	if verdict == decision.KeepRollback {
		*self.Rollback = h.offer.confirm(*h.Rollback)
		return controller.ConflictDelay, nil
	}
	return controller.ConflictDelay, endRollback(ctx, env, self)
}

// endRollback removes the request, or the next reconcile would start the rollback again.
func endRollback(ctx context.Context, env *controller.Env, self controller.Applier) error {
	err := errors.Join(
		env.RemoveAnnotation(ctx, self.Object, api.RollbackReasonAnnotation),
		env.RemoveAnnotation(ctx, self.Object, api.RollbackAnnotation),
		env.RemoveAnnotation(ctx, self.Object, api.RequesterAnnotation(api.RollbackAnnotation)),
	)
	if err == nil {
		*self.Rollback = nil
	}
	return err
}

// AwaitsRollback reports whether a suspended object has a rollback yet to apply. It is applied once, and then left alone.
func AwaitsRollback(ctx context.Context, env *controller.Env, self controller.Applier, newest *controller.Run) (bool, error) {
	requested, valid := api.ParseRollback(self.Object.GetAnnotations()[api.RollbackAnnotation])
	if !valid || controller.IsDeleted(self.Object) {
		return false, nil
	}
	hasEnded := *self.Rollback == nil && !controller.IsSetByCommand(self.Object, api.RollbackAnnotation)
	if hasEnded {
		return false, nil
	}
	if newest.IsRollbackTo(requested.Run) && newest.Owner.Generation == self.Object.GetGeneration() {
		return !newest.Ended(), nil
	}
	admitted, err := env.NewestRunWhere(ctx, self.Key, func(run *controller.Run) (bool, error) { return run.Passed(stages.Gate), nil })
	return admitted == nil || !admitted.IsRollbackTo(requested.Run), err
}
