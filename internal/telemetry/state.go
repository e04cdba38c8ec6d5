package telemetry

import (
	"net/url"
	"strings"

	"github.com/sluice-gitops/sluice/internal/overview"
	"github.com/sluice-gitops/sluice/internal/view"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// state is what the metrics say of one object.
type state struct {
	kind      schema.GroupVersionKind
	ready     metav1.ConditionStatus
	suspended bool
	revision  string
	// Each kind has only some of these.
	sourceName, url, endpoint, bucketName string
	// These are as in the overview.
	failing, rolledBack, changeHeld bool
	held, warnings                  int
}

func stateOf(object client.Object) state {
	s := fluxStateOf(object)
	owner := overview.OwnerOf(object)
	s.failing = owner.State == view.Failed
	s.rolledBack = owner.RolledBack
	s.held = owner.Held
	s.changeHeld = owner.Change != nil
	s.warnings = len(owner.Warnings) + owner.MoreWarnings
	return s
}

func fluxStateOf(object client.Object) state {
	switch object := object.(type) {
	case *api.Kustomization:
		return state{
			kind: kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), ready: readiness(object.Status.Conditions),
			suspended: object.Spec.Suspend, revision: object.Status.LastAppliedRevision, sourceName: object.Spec.SourceRef.Name,
		}
	case *api.HelmRelease:
		return releaseState(object)
	case *fleet.Fleet:
		return state{
			kind: fleet.GroupVersion().WithKind(fleet.Kind), ready: readiness(object.Status.Conditions),
			suspended: object.Spec.Paused, revision: object.Status.Rollout.Revision, sourceName: object.Spec.Template.Spec.SourceRef.Name,
		}
	case sourcespec.Object:
		return sourceState(object)
	}
	return state{}
}

func sourceState(object sourcespec.Object) state {
	source := sourcespec.ViewOf(object)
	s := state{kind: sourcev1.GroupVersion.WithKind(source.Kind.Name), ready: readiness(object.GetConditions()), suspended: source.Suspended}
	if artifact := object.GetArtifact(); artifact != nil {
		s.revision = artifact.Revision
	}
	// Flux gives some kinds labels of their own.
	switch object := object.(type) {
	case *sourcev1.GitRepository:
		s.url = withoutCredentials(object.Spec.URL)
	case *sourcev1.OCIRepository:
		s.url = withoutCredentials(object.Spec.URL)
	case *sourcev1.HelmRepository:
		s.url = withoutCredentials(object.Spec.URL)
		if object.Spec.Type == sourcev1.HelmRepositoryTypeOCI { // it has no status, and flux get calls it ready
			s.ready = metav1.ConditionTrue
		}
	case *sourcev1.HelmChart:
		s.sourceName = object.Spec.SourceRef.Name
	case *sourcev1.Bucket:
		s.bucketName = object.Spec.BucketName
		s.endpoint = strings.TrimPrefix(withoutCredentials("//"+object.Spec.Endpoint), "//")
	}
	return s
}

func releaseState(release *api.HelmRelease) state {
	s := state{kind: helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind), ready: readiness(release.Status.Conditions), suspended: release.Spec.Suspend}
	if history := release.Status.History; len(history) > 0 { // the newest is first
		s.revision = history[0].ChartVersion
	}
	if spec := release.Spec; spec.Chart != nil {
		s.sourceName = spec.Chart.Spec.SourceRef.Name
	} else if spec.ChartRef != nil {
		s.sourceName = spec.ChartRef.Name
	}
	return s
}

func readiness(conditions []metav1.Condition) metav1.ConditionStatus {
	if ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition); ready != nil {
		return ready.Status
	}
	return metav1.ConditionUnknown
}

// withoutCredentials drops an address's login and query. It returns "" if
// punctuation in a password may have made it look like a host or a path.
func withoutCredentials(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}
