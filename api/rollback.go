package api

import (
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// RollbackAnnotation on a Kustomization or a HelmRelease asks for a recorded render in place of
	// a new one. Its value is a [Rollback] as text.
	RollbackAnnotation = "sluice.gitops/rollback"
	// RollbackReasonAnnotation says why, in the words of whoever asked.
	RollbackReasonAnnotation = "sluice.gitops/rollback-reason"
)

// RollbackFailedReason is the reason of the Ready condition while a rollback is not possible.
const RollbackFailedReason = "RollbackFailed"

// InputMissingReason is the reason of the Ready condition while a rollback is applied, and no new render can start.
const InputMissingReason = "InputMissing"

// IsAvailable reports whether the cluster has what an object is meant to apply. The object is then Ready, or only
// lacks an input that its rollback does not need.
func IsAvailable(conditions []metav1.Condition) bool {
	ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition)
	if ready == nil {
		return false
	}
	return ready.Status == metav1.ConditionTrue || ready.Reason == InputMissingReason
}

// CommandFieldManager writes the annotations that Sluice removes once they have been acted on, such as those of the sluice command.
const CommandFieldManager = "sluice-command"

// PolicyFieldManager writes the annotations of a rollback that a ChangePolicy calls for. Sluice removes those too.
const PolicyFieldManager = "sluice-policy"

// maxHealthyRenders allows two rollbacks in a row.
const maxHealthyRenders = 3

// Rollback holds a Kustomization or a HelmRelease at the render of an earlier run, until its own render changes.
type Rollback struct {
	// Run is the id of that run.
	Run string `json:"run"`

	// While is the newest revision of the source for which the rollback is known to hold.
	// +optional
	While string `json:"while,omitempty"`

	// Reason says why it was asked for.
	// +optional
	Reason string `json:"reason,omitempty"`

	// Rejected is the digest of the render that the rollback replaced. Any other render ends the rollback.
	// +optional
	Rejected string `json:"rejected,omitempty"`

	// Inputs is a digest of the source, spec and variables for which the rollback is known to hold.
	// +optional
	Inputs string `json:"inputs,omitempty"`
}

const rollbackSeparator = " while "

// String returns "ID while REVISION".
func (r Rollback) String() string { return r.Run + rollbackSeparator + r.While }

// ParseRollback is the inverse of [Rollback.String].
func ParseRollback(text string) (Rollback, bool) {
	run, revision, found := strings.Cut(text, rollbackSeparator)
	return Rollback{Run: run, While: revision}, found && run != ""
}

// HealthyRender is a render that was applied, and that passed its health checks if it had any.
type HealthyRender struct {
	// Run is the id of a run that applied it.
	Run string `json:"run"`
	// Revision is the revision of that run.
	Revision string `json:"revision"`
	// Digest identifies the rendered objects or, for a HelmRelease, its chart, values and post-renderers.
	Digest string `json:"digest"`
}

// HealthyRenders lists the last few different renders that were healthy, the newest first.
type HealthyRenders []HealthyRender

// With returns the list with render as its newest entry.
func (h HealthyRenders) With(render HealthyRender) HealthyRenders {
	others := slices.DeleteFunc(slices.Clone(h), func(other HealthyRender) bool { return other.Digest == render.Digest })
	all := slices.Insert(others, 0, render)
	return all[:min(len(all), maxHealthyRenders)]
}

// Has reports whether the list names the run. Such a run never counts as quiet, since retention soon drops those.
func (h HealthyRenders) Has(run string) bool {
	return slices.ContainsFunc(h, func(render HealthyRender) bool { return render.Run == run })
}

// BackTo drops the renders that came after the one with the digest, since a rollback has rejected them.
func (h HealthyRenders) BackTo(digest string) HealthyRenders {
	i := slices.IndexFunc(h, func(render HealthyRender) bool { return render.Digest == digest })
	if i < 0 {
		return nil
	}
	return h[i:]
}

// RollbackTarget returns the render to which a rollback goes if it names no run: the newest healthy
// one. Whoever rolls back what is Ready, or what has since failed its checks, means the one before.
func (s *KustomizationStatus) RollbackTarget() (HealthyRender, bool) {
	var unwanted string
	if latest := s.History.Latest(); latest != nil {
		failed := latest.LastReconciledStatus != meta.ReconciliationSucceededReason
		if failed || IsAvailable(s.Conditions) {
			unwanted = latest.Digest
		}
	}
	return s.HealthyRenders.newestExcept(unwanted)
}

// RollbackTarget is [KustomizationStatus.RollbackTarget] for a HelmRelease, which stays Ready when its objects fail.
func (s *HelmReleaseStatus) RollbackTarget() (HealthyRender, bool) {
	if IsAvailable(s.Conditions) {
		return s.HealthyRenders.newestExcept(s.DeployedDigest)
	}
	return s.HealthyRenders.newestExcept("")
}

func (h HealthyRenders) newestExcept(unwanted string) (HealthyRender, bool) {
	for _, render := range h {
		if render.Digest != unwanted {
			return render, true
		}
	}
	return HealthyRender{}, false
}
