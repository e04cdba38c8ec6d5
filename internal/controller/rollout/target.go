package rollout

import (
	"slices"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// maxFailedRollouts bounds the status.
const maxFailedRollouts = 10

// New returns the rollout of the Fleet's template and overrides at an artifact of its source.
// Pins is the digest of [fleet.Inputs], or "".
func New(f *fleet.Fleet, artifact meta.Artifact, pins string) fleet.Rollout {
	spec := fleet.Spec{Template: fleet.Template{Spec: f.Spec.Template.Spec}, Overrides: f.Spec.Overrides}
	return fleet.Rollout{
		ID:       digestOf(spec, artifact.Revision+" "+artifact.Digest+pins),
		Revision: artifact.Revision,
		Inputs:   fleet.Inputs{Template: digestOf(spec, ""), Pins: pins, Artifact: artifact.Digest},
	}
}

// Target returns the rollout that is due: the current one, if the offered one renders the same.
// Another template is always a new rollout. rendersAlike is asked about earlier rollouts whose inputs are not known to be the offer's.
func Target(f *fleet.Fleet, offer fleet.Rollout, rendersAlike func(fleet.Rollout) bool) fleet.Rollout {
	if current := currentOf(f.Status); isAlike(f, current, offer, rendersAlike) {
		return withInputsOf(current, offer)
	}
	return successor(f, offer, rendersAlike)
}

func isAlike(f *fleet.Fleet, earlier, offer fleet.Rollout, rendersAlike func(fleet.Rollout) bool) bool {
	if earlier.Inputs.Template == "" {
		return DiffersOnlyInPins(f, earlier, offer) && rendersAlike(earlier)
	}
	if earlier.Inputs.Template != offer.Inputs.Template {
		return false
	}
	return HasInputsOf(f, earlier, offer) || rendersAlike(earlier)
}

// withInputsOf moves a rollout to an offer that renders the same.
func withInputsOf(current, offer fleet.Rollout) fleet.Rollout {
	offer.Inputs.Run = current.Inputs.Run
	current.Revision = offer.Revision
	current.Inputs = offer.Inputs
	return current
}

// successor returns the offer as a new rollout, with the failures that it has had before, and those of the current one.
func successor(f *fleet.Fleet, offer fleet.Rollout, rendersAlike func(fleet.Rollout) bool) fleet.Rollout {
	current := currentOf(f.Status)
	hasOtherTemplate := func(earlier fleet.Rollout) bool {
		return earlier.Inputs.Template != "" && earlier.Inputs.Template != offer.Inputs.Template
	}
	isOffered := func(earlier fleet.Rollout) bool {
		if hasOtherTemplate(earlier) {
			return rendersAlike(earlier)
		}
		return isAlike(f, earlier, offer, rendersAlike)
	}
	candidates := f.Status.FailedRollouts
	if anyFailed := len(candidates) > 0 || len(current.Failures) > 0; anyFailed && hasOtherTemplate(current) {
		candidates = append([]fleet.Rollout{current}, candidates...)
	}
	if i := slices.IndexFunc(candidates, isOffered); i >= 0 {
		offer.Failures = slices.Clone(candidates[i].Failures)
	}
	for _, failure := range current.Failures {
		if hasFailure(offer.Failures, failure.Cluster) {
			continue
		}
		if !failure.Inherited {
			failure.Message = "it failed in an earlier rollout, at " + current.Revision + ": " + failure.Message
		}
		failure.Inherited = true
		offer.Failures = append(offer.Failures, failure)
	}
	return offer
}

// currentOf returns the rollout of a status. An earlier release showed failures only as the states of clusters.
func currentOf(status fleet.Status) fleet.Rollout {
	current := *status.Rollout.DeepCopy()
	if current.Inputs.Template != "" || current.Completed {
		return current
	}
	for _, cluster := range status.Clusters {
		if cluster.State == fleet.Failed {
			current.Failures = append(current.Failures, fleet.Failure{Cluster: cluster.Name, Wave: cluster.Wave, Message: cluster.Message})
		}
	}
	return current
}

// LastGood returns the newest rollout before target that completed and was not taken back, or nil.
func LastGood(f *fleet.Fleet, target fleet.Rollout) *fleet.Rollout {
	saved := f.Status
	isTakenBack := goesBack(saved.Phase) || IsHeld(f)
	if saved.Rollout.ID != target.ID && saved.Rollout.Completed && !isTakenBack {
		return &saved.Rollout
	}
	return saved.LastGood
}

// carryOver returns what the next status keeps of the saved one.
func carryOver(f *fleet.Fleet, target fleet.Rollout) fleet.Status {
	saved := f.Status
	status := fleet.Status{Rollout: target, LastGood: LastGood(f, target), FailedRollouts: saved.FailedRollouts, Conditions: saved.Conditions}
	if saved.Rollout.ID == target.ID {
		status.ProvenWaves = slices.Clone(saved.ProvenWaves)
		return status
	}
	replaced := currentOf(saved)
	replaced.Failures = slices.DeleteFunc(replaced.Failures, func(failure fleet.Failure) bool { return failure.Inherited })
	if len(replaced.Failures) > 0 {
		failed := append([]fleet.Rollout{replaced}, saved.FailedRollouts...)
		status.FailedRollouts = failed[:min(len(failed), maxFailedRollouts)]
	}
	return status
}
