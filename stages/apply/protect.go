package apply

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// isReplaced reports whether object is a part of Flux that Sluice stands in for.
// A bootstrapped repository holds them. Applying them would take our fields out
// of the CRDs and start a second reconciler.
func (s *synchronization) isReplaced(object *unstructured.Unstructured) bool {
	if !s.target.Local {
		return false
	}
	name := object.GetName()
	if object.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "apps", Kind: "Deployment"}) {
		ofFlux := object.GetNamespace() == s.Namespace || isPartOfFlux(object)
		return ofFlux && (name == "kustomize-controller" || name == "source-controller" && !s.FluxSources || name == "helm-controller" && s.clearance.HelmReplaced)
	}
	return ssautil.IsCRD(object) && api.IsServedCRD(name, s.FluxSources) && (name != api.HelmReleaseCRD || s.clearance.HelmReplaced)
}

func isPartOfFlux(object *unstructured.Unstructured) bool {
	return object.GetLabels()["app.kubernetes.io/part-of"] == "flux"
}

// leaveUnapplied records that a replaced object was not sent.
func (s *synchronization) leaveUnapplied(object *unstructured.Unstructured) {
	s.applied.Replaced = append(s.applied.Replaced, stages.NameOf(object))
	s.leaveAlone(object, "Sluice stands in for it")
}

// withoutVital takes out of stale what a prune must never delete.
func (s *synchronization) withoutVital(stale stages.Objects) stages.Objects {
	dropsItself := slices.ContainsFunc(stale, s.isItself)
	return slices.DeleteFunc(stale, func(object *unstructured.Unstructured) bool {
		why := s.whyVital(object, dropsItself)
		if why != "" {
			s.applied.Unpruned = append(s.applied.Unpruned, stages.NameOf(object))
			s.leaveAlone(object, why)
		}
		return why != ""
	})
}

// whyVital knows the ways in which removing Flux's own files would end in the
// deletion of Kustomizations or HelmReleases, and so of workloads.
func (s *synchronization) whyVital(object *unstructured.Unstructured, dropsItself bool) string {
	living := s.kustomization.DeletionTimestamp.IsZero()
	switch {
	case !s.target.Local:
	case s.isReplaced(object):
		return "Sluice stands in for it"
	case ssautil.IsNamespace(object) && object.GetName() == s.Namespace:
		return "Sluice runs in it"
	case ssautil.IsNamespace(object) && isPartOfFlux(object), ssautil.IsCRD(object) && strings.HasSuffix(object.GetName(), ".fluxcd.io"):
		return "Flux's objects would go with it"
	case living && s.isItself(object):
		return "a Kustomization does not prune itself"
	case living && dropsItself && s.isOwnSource(object):
		return "the Kustomization still reads it"
	}
	return ""
}

func (s *synchronization) isItself(object *unstructured.Unstructured) bool {
	return object.GetUID() == s.kustomization.UID
}

func (s *synchronization) isOwnSource(object *unstructured.Unstructured) bool {
	ref := s.kustomization.Spec.SourceRef
	return object.GroupVersionKind().Group == sourcev1.GroupVersion.Group &&
		stages.NameOf(object) == stages.ObjectName(ref.Kind, cmp.Or(ref.Namespace, s.kustomization.Namespace), ref.Name)
}

func (s *synchronization) leaveAlone(object *unstructured.Unstructured, why string) {
	s.note(stages.NameOf(object), ssa.SkippedAction)
	s.notes = append(s.notes, stages.NameOf(object)+" is left alone: "+why)
}
