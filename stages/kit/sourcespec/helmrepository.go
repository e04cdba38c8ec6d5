package sourcespec

import (
	"fmt"
	"net/url"

	"github.com/docker/go-units"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func helmRepositoryKind() Kind {
	return Kind{
		Name:          sourcev1.HelmRepositoryKind,
		New:           func() Object { return &sourcev1.HelmRepository{} },
		FailureReason: meta.FailedReason,
		File:          "index-%s.yaml",
		view:          viewFor(helmRepositoryView),
		credentials:   func(source Source) []Credential { return source.HelmRepository.credentials() },
	}
}

// RepositoryOf returns what fetch needs to know of a HelmRepository.
func RepositoryOf(object *sourcev1.HelmRepository) HelmRepository {
	return HelmRepository{Namespace: object.Namespace, Spec: object.Spec}
}

func (r *HelmRepository) credentials() []Credential {
	if r == nil {
		return nil
	}
	return secrets(&r.Spec.SecretRef, &r.Spec.CertSecretRef)
}

func helmRepositoryView(object *sourcev1.HelmRepository) View {
	status := &object.Status
	observe := func(SourceDetails, []*meta.Artifact) { status.URL = status.Artifact.URL }
	describe := func(artifact StoredArtifact) (reason, message string) {
		return meta.SucceededReason, fmt.Sprintf("stored artifact: revision '%s'", artifact.Revision)
	}
	describeFetched := func(artifact StoredArtifact) string {
		message := "stored fetched index of size " + units.HumanSize(float64(artifact.Size))
		address, err := url.Parse(object.Spec.URL)
		if err != nil {
			return message
		}
		// Either may hold a credential.
		address.User = nil
		address.RawQuery = ""
		return fmt.Sprintf("%s from '%s'", message, address)
	}
	return View{
		Suspended:       object.Spec.Suspend,
		Input:           Source{HelmRepository: new(RepositoryOf(object))},
		Status:          Status{&status.Artifact, &status.ObservedGeneration, &status.LastHandledReconcileAt, observe},
		describe:        describe,
		describeFetched: describeFetched,
	}
}
