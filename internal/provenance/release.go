package provenance

import (
	"cmp"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// IsRelease reports whether the run is a HelmRelease's.
func (r *Run) IsRelease() bool { return r.Kind == helmv2.HelmReleaseKind }

func (r *Run) OwnerKind() string { return cmp.Or(r.Kind, kustomizev1.KustomizationKind) }

// Label is the run's name, after its kind if it is a HelmRelease's: one often shares its name with a Kustomization.
func (r *Run) Label() string {
	if r.IsRelease() {
		return r.Kind + "/" + r.Name
	}
	return r.Name
}

// Chart returns the name@version of the chart that the run templated, if any.
func (r *Run) Chart() string { return r.chart }

// ReleaseName is that of a HelmRelease's release, and empty for any other run.
func (r *Run) ReleaseName() string {
	if _, name, _ := strings.Cut(r.Name, "/"); r.Spec.Release != nil {
		return helmspec.ReleaseName(r.Spec.Release.Spec, name)
	}
	return ""
}

// ReleaseNamespace is where the objects go that name no namespace.
func (r *Run) ReleaseNamespace() string {
	if namespace, _, _ := strings.Cut(r.Name, "/"); r.Spec.Release != nil {
		return helmspec.ReleaseNamespace(r.Spec.Release.Spec, namespace)
	}
	return ""
}

// Namespace returns the namespace that the object has in the cluster, as far as a render can tell.
func (o *Object) Namespace() string {
	if id := o.Identity().ID; !id.IsClusterScoped() {
		return cmp.Or(id.Namespace, o.run.ReleaseNamespace())
	}
	return ""
}

// IsHook reports whether Helm runs the object at an event of its release.
func (o *Object) IsHook() bool {
	_, marked := o.Identity().Annotations[helmspec.HookAnnotation]
	return marked && o.run.IsRelease()
}

// IsChartCRD reports whether the object comes from a chart's crds folder.
func (o *Object) IsChartCRD() bool { return o.run.steps[o.CreatedBy()].Kind == stages.StepChartCRDs }

// isCarried reports whether a post-renderer's patch is one that a Kustomization put there.
func isCarried(step *stages.Step) bool {
	return step.Patch != nil && step.Patch.Charts && !step.Patch.Spec
}

func carriedName(step *stages.Step) string {
	return "the chart patch of " + step.Patch.InheritedFrom.Kustomization
}

// noteAnswers says what a reader should know of how the templates were answered.
func (r *Run) noteAnswers() {
	at := r.Spec.Origins[""].At
	if functions := r.answers.VolatileFunctions(); len(functions) > 0 {
		r.Notes = append(r.Notes, stages.Finding{
			Code: stages.ChartVolatile, Severity: stages.Note, At: at,
			Message: "the chart of " + r.Name + " calls " + show.List(functions) + ", so some of its values are new at each upgrade; they cause none",
		})
	}
	if r.Spec.Preview && len(r.answers.Lookups) > 0 {
		r.Notes = append(r.Notes, stages.Finding{
			Code: stages.LookupUnanswered, Severity: stages.Note, At: at,
			Message: "the chart of " + r.Name + " makes " + phrase.Count(len(r.answers.Lookups), "lookup", "lookups") + " in the cluster, and here each finds nothing",
		})
	}
}
