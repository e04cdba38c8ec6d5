package sourcespec

import (
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func gitKind() Kind {
	return Kind{
		Name:          sourcev1.GitRepositoryKind,
		New:           func() Object { return &sourcev1.GitRepository{} },
		FailureReason: sourcev1.GitOperationFailedReason,
		File:          "%s.tar.gz",
		view:          viewFor(gitView),
		credentials:   gitCredentials,
	}
}

func gitCredentials(source Source) []Credential {
	if source.Git == nil {
		return nil
	}
	spec := &source.Git.Spec
	credentials := secrets(&spec.SecretRef, &spec.ProxySecretRef)
	if spec.Verification != nil {
		credentials = append(credentials, trustedKeys(&spec.Verification.SecretRef)...)
	}
	return credentials
}

func gitView(object *sourcev1.GitRepository) View {
	spec := object.Spec
	status := &object.Status
	observe := func(details SourceDetails, included []*meta.Artifact) {
		status.ObservedIgnore = spec.Ignore
		status.ObservedSparseCheckout = spec.SparseCheckout
		status.ObservedRecurseSubmodules = spec.RecurseSubmodules
		status.ObservedInclude = spec.Include
		status.IncludedArtifacts = included
		status.SourceVerificationMode = nil
		if details.Verification.Verified {
			status.SourceVerificationMode = &details.Verification.Mode
		}
	}
	pin := func(artifact *meta.Artifact) (Source, bool) {
		algorithm, hash, _ := strings.Cut(digestIn(artifact.Revision), ":")
		git := &Git{Namespace: object.Namespace, Spec: spec}
		git.Spec.Reference = &sourcev1.GitRepositoryRef{Commit: hash}
		git.Spec.Include = nil
		git.Spec.Ignore = status.ObservedIgnore
		git.Spec.SparseCheckout = status.ObservedSparseCheckout
		git.Spec.RecurseSubmodules = status.ObservedRecurseSubmodules
		needsTag := spec.Verification != nil && spec.Verification.VerifyTag()
		return Source{Git: git}, algorithm == "sha1" && hash != "" && len(status.ObservedInclude) == 0 && !needsTag
	}
	return View{
		Suspended: spec.Suspend,
		Upstream:  upstreamOf(sourcev1.GitRepositoryKind, spec.URL, spec.Reference),
		Input:     Source{Git: &Git{Namespace: object.Namespace, Spec: spec}},
		Status:    Status{&status.Artifact, &status.ObservedGeneration, &status.LastHandledReconcileAt, observe},
		pin:       pin,
	}
}
