package controller

import (
	"context"
	"errors"
	"reflect"

	"github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// Status saves the status of one object, which a reconcile edits in place.
type Status[O Object] struct {
	env    *Env
	object O
	saved  O
	// emit emits the Events for what a write has changed.
	emit func(ctx context.Context, before O) error

	// Mask, if set, masks the secrets in the status before each save. If it fails, it still masks what it can.
	Mask func(ctx context.Context) error
}

// NewStatus must be called before the status is edited. Emit follows each write, so that no Event is emitted twice.
func NewStatus[O Object](env *Env, object O, emit func(ctx context.Context, before O) error) *Status[O] {
	return &Status[O]{env: env, object: object, saved: deepCopy(object), emit: emit}
}

// Saved returns the object as the cluster has it.
func (s *Status[O]) Saved() O { return s.saved }

// Save writes the status if it has changed. It fails with a conflict if the object
// has, so no decision is saved for a spec that the decision did not see.
func (s *Status[O]) Save(ctx context.Context) error {
	if err := s.mask(ctx); err != nil {
		return err
	}
	return s.write(ctx)
}

func (s *Status[O]) mask(ctx context.Context) error {
	if s.Mask == nil {
		return nil
	}
	return s.Mask(ctx)
}

func (s *Status[O]) write(ctx context.Context) error {
	keepTransitionTimes(s.object.GetConditions(), s.saved.GetConditions())
	if equality.Semantic.DeepEqual(statusOf(s.object), statusOf(s.saved)) {
		return nil
	}
	if err := s.env.Client.Status().Update(ctx, s.object); err != nil {
		return err
	}
	before := s.saved
	s.saved = deepCopy(s.object)
	s.env.reportUnserved(ctx, before, s.object)
	return s.emit(ctx, before)
}

// Finish ends a reconcile, which has failed if cause is set. A failure is
// saved only if it comes from a store that needs an operator, or from masking.
func (s *Status[O]) Finish(ctx context.Context, cause error) error {
	if cause == nil {
		cause = s.mask(ctx)
	}
	switch {
	case cause == nil:
		return s.write(ctx)
	case errors.Is(cause, bus.ErrFull), errors.Is(cause, bus.ErrUnreadable), errors.Is(cause, store.ErrWrongKey), errors.Is(cause, ErrSecretsUnknown):
		ConditionsOf(s.object).MarkFailed(meta.ReconciliationFailedReason, Clip(cause.Error()))
		return errors.Join(cause, s.mask(ctx), s.write(ctx))
	}
	return cause
}

// statusOf returns the Status field, which every kind has under that name and no interface gives.
func statusOf(object Object) any {
	return reflect.ValueOf(object).Elem().FieldByName("Status").Interface()
}

// keepTransitionTimes forgets the transitions that one reconcile made and took back. An unchanged status then needs no write.
func keepTransitionTimes(edited, saved []metav1.Condition) {
	for i := range edited {
		if before := apimeta.FindStatusCondition(saved, edited[i].Type); before != nil && before.Status == edited[i].Status {
			edited[i].LastTransitionTime = before.LastTransitionTime
		}
	}
}
