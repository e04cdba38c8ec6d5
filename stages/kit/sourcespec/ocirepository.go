package sourcespec

import (
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func ociKind() Kind {
	return Kind{
		Name:          sourcev1.OCIRepositoryKind,
		New:           func() Object { return &sourcev1.OCIRepository{} },
		FailureReason: sourcev1.OCIPullFailedReason,
		File:          "%s.tar.gz",
		view:          viewFor(ociView),
		credentials:   ociCredentials,
	}
}

func ociCredentials(source Source) []Credential {
	if source.OCI == nil {
		return nil
	}
	spec := &source.OCI.Spec
	credentials := secrets(&spec.SecretRef, &spec.CertSecretRef, &spec.ProxySecretRef)
	if spec.ServiceAccountName != "" {
		credentials = append(credentials, Credential{Kind: ServiceAccountKind, Name: spec.ServiceAccountName, Remove: func() { spec.ServiceAccountName = "" }})
	}
	if spec.Verify != nil {
		credentials = append(credentials, trustedKeys(spec.Verify.SecretRef)...)
		credentials = append(credentials, trustedKeys(spec.Verify.TrustedRootSecretRef)...)
	}
	return credentials
}

func ociView(object *sourcev1.OCIRepository) View {
	spec := object.Spec
	status := &object.Status
	observe := func(SourceDetails, []*meta.Artifact) {
		status.ObservedIgnore = spec.Ignore
		status.ObservedLayerSelector = spec.LayerSelector
		status.URL = status.Artifact.URL
	}
	pin := func(artifact *meta.Artifact) (Source, bool) {
		digest := digestIn(artifact.Revision)
		_, hash, _ := strings.Cut(digest, ":")
		oci := &OCI{Namespace: object.Namespace, Spec: spec}
		oci.Spec.Reference = &sourcev1.OCIRepositoryRef{Digest: digest}
		oci.Spec.Ignore = status.ObservedIgnore
		oci.Spec.LayerSelector = status.ObservedLayerSelector
		return Source{OCI: oci}, hash != ""
	}
	return View{
		Suspended: spec.Suspend,
		Upstream:  upstreamOf(sourcev1.OCIRepositoryKind, spec.URL, spec.Reference),
		Input:     Source{OCI: &OCI{Namespace: object.Namespace, Spec: spec}},
		Status:    Status{&status.Artifact, &status.ObservedGeneration, &status.LastHandledReconcileAt, observe},
		pin:       pin,
	}
}
