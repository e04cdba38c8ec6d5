// Package protect lists the objects that neither a Kustomization nor a chart may apply or delete, because that
// would break Sluice or delete Flux's objects. Start at [Installation].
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
	// FluxSources is set if source-controller stays in use.
	FluxSources bool
	// Helm is set if Sluice replaces helm-controller.
	Helm bool
}

// Replaces reports whether object is a part of Flux that Sluice replaces. A bootstrapped repository holds such
// objects. Applying them would remove Sluice's fields from the CRDs and start a second reconciler.
func (i Installation) Replaces(object *unstructured.Unstructured) bool {
	if !i.Here {
		return false
	}
	name := object.GetName()
	if object.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "apps", Kind: "Deployment"}) {
		ofFlux := object.GetNamespace() == i.Namespace || isPartOfFlux(object)
		return ofFlux && i.replacesController(name)
	}
	leftToHelmController := name == api.HelmReleaseCRD && !i.Helm
	return ssautil.IsCRD(object) && api.IsServedCRD(name, i.FluxSources) && !leftToHelmController
}

func (i Installation) replacesController(name string) bool {
	switch name {
	case "kustomize-controller":
		return true
	case "source-controller":
		return !i.FluxSources
	case "helm-controller":
		return i.Helm
	}
	return false
}

// WhyProtected returns why an object must not be deleted, or "" if it may be. It covers each way in which removing
// Flux's own files would delete Kustomizations or HelmReleases, and with them the workloads.
func (i Installation) WhyProtected(object *unstructured.Unstructured) string {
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
