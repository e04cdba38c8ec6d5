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
// rendersAlike is asked about earlier rollouts that have the offer's template, but other files or pins, or no record of them.
func Target(f *fleet.Fleet, offer fleet.Rollout, rendersAlike func(fleet.Rollout) bool) fleet.Rollout {
	isAlike := func(earlier fleet.Rollout) bool {
		if earlier.Inputs.Template == "" { // an earlier release recorded only the id, which left the pins out
			return earlier.ID == New(f, meta.Artifact{Revision: offer.Revision, Digest: offer.Inputs.Artifact}, "").ID && rendersAlike(earlier)
		}
		if earlier.Inputs.Template != offer.Inputs.Template {
			return false
		}
		sameInputs := HaveSameFiles(earlier, offer) && earlier.Inputs.Pins == offer.Inputs.Pins
		return sameInputs || earlier.ID == offer.ID || rendersAlike(earlier)
	}
	current := currentOf(f.Status)
	if isAlike(current) {
		offer.Inputs.Run = current.Inputs.Run
		current.Revision = offer.Revision
		current.Inputs = offer.Inputs
		return current
	}
	if i := slices.IndexFunc(f.Status.FailedRollouts, isAlike); i >= 0 {
		offer.Failures = slices.Clone(f.Status.FailedRollouts[i].Failures)
	}
	for _, failure := range current.Failures {
		if !hasFailure(offer.Failures, failure.Cluster) {
			failure.Inherited = true
			offer.Failures = append(offer.Failures, failure)
		}
	}
	return offer
}

// HaveSameFiles reports whether two rollouts have the same artifact.
func HaveSameFiles(a, b fleet.Rollout) bool {
	return a.Revision == b.Revision && a.Inputs.Artifact == b.Inputs.Artifact
}

// IsTakenBack reports whether a rollout is the current one, and its clusters are sent back from it.
func IsTakenBack(saved fleet.Status, rollout fleet.Rollout) bool {
	goesBack := saved.Phase == fleet.RollingBack || saved.Phase == fleet.RolledBack
	return goesBack && saved.Rollout.ID == rollout.ID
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
func LastGood(saved fleet.Status, target fleet.Rollout) *fleet.Rollout {
	if saved.Rollout.ID != target.ID && saved.Rollout.Completed && !IsTakenBack(saved, saved.Rollout) {
		return &saved.Rollout
	}
	return saved.LastGood
}

// carryOver returns what the next status keeps of the saved one.
func carryOver(saved fleet.Status, target fleet.Rollout) fleet.Status {
	status := fleet.Status{Rollout: target, LastGood: LastGood(saved, target), FailedRollouts: saved.FailedRollouts, Conditions: saved.Conditions}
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
