// Package protect knows the objects that neither a Kustomization nor a chart may
// apply or delete, since Sluice or Flux's own objects would not survive it.
package protect

import (
	"strings"

	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api"
)

// StandsIn is why an object that Sluice replaces is left alone.
const StandsIn = "Sluice stands in for it"

// Installation is Sluice as it runs in a cluster.
type Installation struct {
	// Here is false for any other cluster, in which nothing is protected.
	Here      bool
	Namespace string
	// FluxSources says that source-controller stays in use, and Helm that helm-controller does not.
	FluxSources, Helm bool
}

// Replaces reports whether object is a part of Flux that Sluice stands in for.
// A bootstrapped repository holds them. Applying them would take our fields out
// of the CRDs and start a second reconciler.
func (i Installation) Replaces(object *unstructured.Unstructured) bool {
	if !i.Here {
		return false
	}
	name := object.GetName()
	if object.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "apps", Kind: "Deployment"}) {
		ofFlux := object.GetNamespace() == i.Namespace || isPartOfFlux(object)
		return ofFlux && (name == "kustomize-controller" || name == "source-controller" && !i.FluxSources || name == "helm-controller" && i.Helm)
	}
	return ssautil.IsCRD(object) && api.IsServedCRD(name, i.FluxSources) && (name != api.HelmReleaseCRD || i.Helm)
}

// WhyVital knows the ways in which removing Flux's own files would end in the
// deletion of Kustomizations or HelmReleases, and so of workloads. It returns "" for all else.
func (i Installation) WhyVital(object *unstructured.Unstructured) string {
	switch {
	case !i.Here:
	case i.Replaces(object):
		return StandsIn
	case ssautil.IsNamespace(object) && object.GetName() == i.Namespace:
		return "Sluice runs in it"
	case ssautil.IsNamespace(object) && isPartOfFlux(object), ssautil.IsCRD(object) && strings.HasSuffix(object.GetName(), ".fluxcd.io"):
		return "Flux's objects would go with it"
	}
	return ""
}

func isPartOfFlux(object *unstructured.Unstructured) bool {
	return object.GetLabels()["app.kubernetes.io/part-of"] == "flux"
}
