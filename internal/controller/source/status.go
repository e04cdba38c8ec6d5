package source

import (
	"cmp"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/validate"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// markArtifact shows the last good artifact, which a failed fetch leaves in use.
func markArtifact(view sourcespec.View, known fetchRecord, storageURL string) {
	kept := known.artifact
	if !kept.Exists() {
		return
	}
	artifact := &meta.Artifact{
		Revision:       kept.Revision,
		Digest:         kept.Digest,
		Size:           &kept.Size,
		Metadata:       kept.Metadata,
		Path:           artifactPath(view, kept),
		LastUpdateTime: metav1.NewTime(known.run.Last().Time),
	}
	if storageURL != "" {
		artifact.URL = storageURL + "/" + artifact.Path
	}
	if shown := view.GetArtifact(); sourcespec.VersionOf(shown) == kept.Version() {
		artifact.LastUpdateTime = shown.LastUpdateTime
	}
	*view.Status.Artifact = artifact
}

// markOutcome shows the newest run, if it has succeeded or failed.
func markOutcome(view sourcespec.View, known fetchRecord) {
	if known.run.Owner.UID != view.GetUID() || known.behind || !known.run.Finished() {
		return
	}
	state := controller.ConditionsAt(view.Object, known.run.Owner.Generation)
	state.Delete(sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition)
	if known.run.Succeeded() {
		markFetched(view, known, state)
	} else {
		markFailure(view, known, state)
	}
	*view.Status.HandledRequest = known.run.Owner.RequestedAt
}

func markFetched(view sourcespec.View, known fetchRecord, state controller.Conditions) {
	reason, message := view.Describe(known.artifact)
	state.Delete(sourcev1.ArtifactOutdatedCondition, sourcev1.StorageOperationFailedCondition, sourcev1.SourceVerifiedCondition)
	if verification := known.details.Verification; verification.Verified {
		state.Set(sourcev1.SourceVerifiedCondition, metav1.ConditionTrue, meta.SucceededReason, verification.Message)
	}
	state.Set(sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, reason, message)
	state.MarkReady(reason, message)
	*view.Status.ObservedGeneration = known.run.Owner.Generation
}

func markFailure(view sourcespec.View, known fetchRecord, state controller.Conditions) {
	last := known.run.Last()
	reason := cmp.Or(last.Reason, view.Kind.FailureReason)
	switch verification := known.details.Verification; {
	case verification.Verified || verification.Message == "":
		state.Set(failedCondition(reason), metav1.ConditionTrue, reason, last.Message)
	case reason == sourcespec.ChartVerificationReason:
		state.Set(failedCondition(reason), metav1.ConditionTrue, reason, last.Message)
		state.Set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, sourcev1.VerificationError, verification.Message)
	default:
		state.Set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, reason, verification.Message)
	}
	if stalls(reason) {
		state.MarkStalled(reason, last.Message)
		*view.Status.ObservedGeneration = known.run.Owner.Generation
	} else {
		state.MarkFailed(reason, last.Message)
	}
	if !known.artifact.Exists() {
		state.Delete(sourcev1.ArtifactInStorageCondition)
	}
}

// failedCondition returns the condition that Flux raises for a failure's reason.
func failedCondition(reason string) string {
	switch reason {
	case sourcespec.ChartVersionReason, sourcespec.ValuesFilesReason, sourcespec.ChartDependencyReason,
		sourcespec.ChartPackageReason, sourcespec.ChartVerificationReason:
		return sourcev1.BuildFailedCondition
	}
	return sourcev1.FetchFailedCondition
}

// stalls reports whether only a change of a source's spec, or of a chart's own source, can mend a failure.
func stalls(reason string) bool {
	switch reason {
	case sourcev1.URLInvalidReason, validate.UnsupportedReason, meta.FeatureGateDisabledReason,
		sourcespec.ChartReferenceReason, sourcespec.ChartVersionReason, sourcespec.ValuesFilesReason:
		return true
	}
	return false
}

// markNext shows the fetch that is about to start for trigger, or that the artifact is current. A poll that finds nothing writes nothing.
func markNext(view sourcespec.View, known fetchRecord, trigger decision.Trigger, included []*meta.Artifact) {
	if trigger == "" || trigger.Repeats() {
		if known.run.Succeeded() {
			view.Status.Observe(known.details, included)
		}
		return
	}
	// Most changes of a chart's source are about other charts, and its releases need not see them.
	if trigger == decision.SourceChanged && view.Input.Chart != nil && controller.IsReady(view.Object) {
		return
	}
	state := controller.ConditionsOf(view.Object)
	state.Delete(sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition)
	state.MarkProgressing("building artifact", "building artifact")
}

func markSuspended(view sourcespec.View) {
	controller.ConditionsOf(view.Object).MarkSuspended()
	*view.Status.ObservedGeneration = view.GetGeneration()
}

// markUnavailable shows an include, or a chart's source, that has no artifact. A change of that source reconciles this one.
func markUnavailable(view sourcespec.View, notReady *decision.NotReadyError) {
	state := controller.ConditionsOf(view.Object)
	if notReady.InProgress() {
		state.Delete(sourcev1.FetchFailedCondition)
		state.MarkProgressing(notReady.Message, notReady.Message)
		return
	}
	condition := sourcev1.IncludeUnavailableCondition
	if view.Input.Chart != nil {
		condition = sourcev1.FetchFailedCondition
	}
	state.Set(condition, metav1.ConditionTrue, notReady.Reason, notReady.Message)
	state.MarkFailed(notReady.Reason, notReady.Message)
	*view.Status.HandledRequest = controller.OwnerOf(view.Object).RequestedAt
}
