package controller

import (
	"cmp"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// showArtifact shows the last good artifact, which a failed fetch leaves in use.
func (p *sourcePass) showArtifact() {
	kept := p.known.artifact
	if !kept.exists() {
		return
	}
	artifact := &meta.Artifact{
		Revision: kept.Revision, Digest: kept.Digest, Size: &kept.Size, Metadata: kept.Metadata,
		Path: kept.path(p.source), LastUpdateTime: metav1.NewTime(p.known.Last().Time),
	}
	if p.storageURL != "" {
		artifact.URL = p.storageURL + "/" + artifact.Path
	}
	if shown := p.source.GetArtifact(); versionOf(shown) == kept.version() {
		artifact.LastUpdateTime = shown.LastUpdateTime
	}
	*p.source.artifact = artifact
}

// showOutcome shows the newest run, if it has succeeded or failed.
func (p *sourcePass) showOutcome() {
	if p.known.owner.UID != p.source.GetUID() || p.known.behind {
		return
	}
	state := conditions{p.source.conditions, p.known.owner.Generation}
	switch {
	case p.known.endedAs(store.Succeeded):
		p.showFetched(state)
	case p.known.endedAs(store.Failed):
		p.showFailure(state)
	default:
		return
	}
	*p.source.handledRequest = p.known.owner.RequestedAt
}

func (p *sourcePass) showFetched(state conditions) {
	reason, message := p.source.stored(p.known.artifact)
	state.remove(sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition)
	state.remove(sourcev1.ArtifactOutdatedCondition, sourcev1.StorageOperationFailedCondition, sourcev1.SourceVerifiedCondition)
	if verification := p.known.details.Verification; verification.Verified {
		state.set(sourcev1.SourceVerifiedCondition, metav1.ConditionTrue, meta.SucceededReason, verification.Message)
	}
	state.set(sourcev1.ArtifactInStorageCondition, metav1.ConditionTrue, reason, message)
	state.succeeded(reason, message)
	*p.source.observedGeneration = state.generation
}

func (p *sourcePass) showFailure(state conditions) {
	last := p.known.Last()
	reason := cmp.Or(last.Reason, p.source.failedReason)
	state.remove(sourcev1.FetchFailedCondition, sourcev1.BuildFailedCondition)
	switch verification := p.known.details.Verification; {
	case verification.Verified || verification.Message == "":
		state.set(failedCondition(reason), metav1.ConditionTrue, reason, last.Message)
	case reason == sourcespec.ChartVerificationReason:
		state.set(failedCondition(reason), metav1.ConditionTrue, reason, last.Message)
		state.set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, sourcev1.VerificationError, verification.Message)
	default:
		state.set(sourcev1.SourceVerifiedCondition, metav1.ConditionFalse, reason, verification.Message)
	}
	state.failed(reason, last.Message)
	if stallsSource(reason) {
		state.stalled(reason, last.Message)
		*p.source.observedGeneration = state.generation
	}
	if !p.known.artifact.exists() {
		state.remove(sourcev1.ArtifactInStorageCondition)
	}
}

// showUnavailable shows an include, or a chart's source, that cannot be had. That source wakes this one.
func (p *sourcePass) showUnavailable(blocked *obstacle) {
	state := p.source.state()
	if blocked.reason == meta.ProgressingReason {
		state.remove(sourcev1.FetchFailedCondition)
		state.progressing(blocked.message, blocked.message)
		return
	}
	condition := sourcev1.IncludeUnavailableCondition
	if p.source.kind == sourcev1.HelmChartKind {
		condition = sourcev1.FetchFailedCondition
	}
	state.set(condition, metav1.ConditionTrue, blocked.reason, blocked.message)
	state.failed(blocked.reason, blocked.message)
	*p.source.handledRequest = ownerOf(p.source).RequestedAt
}
