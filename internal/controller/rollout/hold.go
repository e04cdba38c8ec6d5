package rollout

import (
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// Likeness says how the objects of an offer compare with those of an earlier rollout.
type Likeness int

const (
	// Different means that some cluster gets other objects.
	Different Likeness = iota
	// Same means that no cluster does.
	Same
	// Broken means that the offer fails to render for some cluster, and gives no other cluster other objects.
	Broken
	// Unknown means that the log lacks the earlier rollout.
	Unknown
)

// Recheck is what is known of an offer while the current rollout is rolled back.
type Recheck struct {
	// Objects compares the offer with the rejected render.
	Objects Likeness
	// OnlyTemplate says that the rejected objects are also the last good ones, and that the offer has another template.
	OnlyTemplate bool
	// OtherChecks says that the offer applies or checks its objects in another way.
	OtherChecks bool
}

// IsRejected reports whether a person, or spec.rollbackOnFailure, takes a rollout back.
func IsRejected(f *fleet.Fleet, rollout fleet.Rollout) bool {
	automatic := f.Spec.RollbackOnFailure && rollout.Failed
	return automatic || isRejectedByHand(f, rollout)
}

func isRejectedByHand(f *fleet.Fleet, rollout fleet.Rollout) bool {
	return rollout.ID != "" && f.Annotations[fleet.RollbackAnnotation] == rollout.ID
}

// IsHeld reports whether a rollback of the current rollout is in force. Then [TargetWhileHeld] stands in for [Target].
func IsHeld(f *fleet.Fleet) bool { return f.Status.LastGood != nil && IsRejected(f, f.Status.Rollout) }

// TargetWhileHeld returns the rejected rollout, so that its rollback lasts, until the offer is shown to be another.
// A render that health checks have rejected may be tried again in doubt, since they will stop it again. One that a person has rejected may not.
func TargetWhileHeld(f *fleet.Fleet, offer fleet.Rollout, recheck Recheck, rendersAlike func(fleet.Rollout) bool) fleet.Rollout {
	current := currentOf(f.Status)
	mayBeMended := recheck.OtherChecks || recheck.Objects == Unknown
	isRetry := mayBeMended && !isRejectedByHand(f, current)
	switch {
	case recheck.Objects == Broken:
		return current
	case recheck.Objects == Different || recheck.OnlyTemplate || isRetry:
		return successor(f, offer, rendersAlike)
	case recheck.Objects == Same:
		return withInputsOf(current, offer)
	}
	return current
}

// DiffersOnlyInPins reports whether an earlier rollout has the template and the files of an offer.
func DiffersOnlyInPins(f *fleet.Fleet, earlier, offer fleet.Rollout) bool {
	if earlier.Inputs.Template == "" { // an earlier release recorded only the id, which left the pins out
		return earlier.ID == New(f, meta.Artifact{Revision: offer.Revision, Digest: offer.Inputs.Artifact}, "").ID
	}
	sameFiles := earlier.Revision == offer.Revision && earlier.Inputs.Artifact == offer.Inputs.Artifact
	return sameFiles && earlier.Inputs.Template == offer.Inputs.Template
}

// HasInputsOf reports whether an earlier rollout is known to have all the inputs of an offer.
func HasInputsOf(f *fleet.Fleet, earlier, offer fleet.Rollout) bool {
	if earlier.Inputs.Template != offer.Inputs.Template {
		return false
	}
	samePins := earlier.Inputs.Pins == offer.Inputs.Pins && DiffersOnlyInPins(f, earlier, offer)
	return samePins || earlier.ID == offer.ID
}
