package apply

import (
	"cmp"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/protect"
)

func (s *synchronization) installation() protect.Installation {
	return protect.Installation{Here: s.here, Namespace: s.Namespace, FluxSources: s.FluxSources, Helm: s.clearance.HelmReplaced}
}

// skipReplaced records that a replaced object was not sent.
func (s *synchronization) skipReplaced(object *unstructured.Unstructured) {
	s.applied.Replaced = append(s.applied.Replaced, kubeobj.NameOf(object))
	s.skip(object, protect.StandsIn)
}

// skipProtected removes from stale the objects that a prune must never delete, and records them as skipped.
func (s *synchronization) skipProtected(stale kubeobj.Objects) kubeobj.Objects {
	dropsItself := slices.ContainsFunc(stale, s.isItself)
	return slices.DeleteFunc(stale, func(object *unstructured.Unstructured) bool {
		why := s.protectionReason(object, dropsItself)
		if why != "" {
			s.applied.Unpruned = append(s.applied.Unpruned, kubeobj.NameOf(object))
			s.skip(object, why)
		}
		return why != ""
	})
}

// protectionReason returns why an object must not be pruned, or "". Besides Sluice's own objects, a Kustomization
// that is not being deleted keeps itself and its source.
func (s *synchronization) protectionReason(object *unstructured.Unstructured, dropsItself bool) string {
	active := s.kustomization.DeletionTimestamp.IsZero()
	switch why := s.installation().WhyProtected(object); {
	case why != "" || !s.here:
		return why
	case active && s.isItself(object):
		return "a Kustomization does not prune itself"
	case active && dropsItself && s.isOwnSource(object):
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
		kubeobj.NameOf(object) == kubeobj.ObjectName(ref.Kind, cmp.Or(ref.Namespace, s.kustomization.Namespace), ref.Name)
}

func (s *synchronization) skip(object *unstructured.Unstructured, why string) {
	s.recordAction(kubeobj.NameOf(object), ssa.SkippedAction)
	s.notes = append(s.notes, kubeobj.NameOf(object)+" is left alone: "+why)
}
