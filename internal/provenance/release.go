package provenance

import (
	"bytes"
	"cmp"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// IsRelease reports whether the run is a HelmRelease's.
func (r *Run) IsRelease() bool { return r.Kind == helmv2.HelmReleaseKind }

// IsResourceSet reports whether the run is a ResourceSet's.
func (r *Run) IsResourceSet() bool { return r.Kind == kubeobj.ResourceSetKind }

// IsKustomization reports whether the run is a Flux Kustomization's.
func (r *Run) IsKustomization() bool { return !r.Spec.Plain && !r.IsRelease() && !r.IsResourceSet() }

// OwnerKind returns Kustomization, HelmRelease or ResourceSet.
func (r *Run) OwnerKind() string { return cmp.Or(r.Kind, kustomizev1.KustomizationKind) }

// Label is the run's name. A HelmRelease's or a ResourceSet's has its kind in front, since it often shares a name with a Kustomization.
func (r *Run) Label() string {
	if r.IsRelease() || r.IsResourceSet() {
		return r.Kind + "/" + r.Name
	}
	return r.Name
}

// Chart returns the name@version of the chart that the run templated, if any.
func (r *Run) Chart() string { return r.chart }

// LoadChart returns the chart that the run has templated.
func (r *Run) LoadChart() (*chart.Chart, error) {
	var files []*archive.BufferedFile
	for _, file := range r.tree.Files {
		if _, name, isInFolder := strings.Cut(file.Path, "/"); isInFolder {
			content, _ := r.read(file.Path) // Run.Err reports the error
			files = append(files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(content, []byte("\ufeff"))})
		}
	}
	return loader.LoadFiles(files)
}

// ReleaseName returns the name of the Helm release, or "" if the run is not a HelmRelease's.
func (r *Run) ReleaseName() string {
	if _, name, _ := strings.Cut(r.Name, "/"); r.Spec.Release != nil {
		return helmspec.ReleaseName(r.Spec.Release.Spec, name)
	}
	return ""
}

// ReleaseNamespace returns the namespace that Helm gives to a chart's objects that name none.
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
