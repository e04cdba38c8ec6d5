package sourcespec

import (
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func bucketKind() Kind {
	return Kind{
		Name:          sourcev1.BucketKind,
		New:           func() Object { return &sourcev1.Bucket{} },
		FailureReason: sourcev1.BucketOperationFailedReason,
		File:          "%s.tar.gz",
		view:          viewFor(bucketView),
		credentials:   bucketCredentials,
	}
}

func bucketCredentials(source Source) []Credential {
	if source.Bucket == nil {
		return nil
	}
	spec := &source.Bucket.Spec
	credentials := secrets(&spec.SecretRef, &spec.CertSecretRef, &spec.ProxySecretRef)
	if spec.STS == nil {
		return credentials
	}
	if login := spec.STS.SecretRef; login != nil {
		// The token service is of no use without its login.
		credentials = append(credentials, Credential{Kind: SecretKind, Name: login.Name, Remove: func() { spec.STS = nil }})
	}
	return append(credentials, secrets(&spec.STS.CertSecretRef)...)
}

func bucketView(object *sourcev1.Bucket) View {
	spec := object.Spec
	status := &object.Status
	observe := func(SourceDetails, []*meta.Artifact) {
		status.ObservedIgnore = spec.Ignore
		status.URL = status.Artifact.URL
	}
	return View{
		Suspended: spec.Suspend,
		Input:     Source{Bucket: &Bucket{Namespace: object.Namespace, Spec: spec}},
		Status:    Status{&status.Artifact, &status.ObservedGeneration, &status.LastHandledReconcileAt, observe},
	}
}
