package apply

import (
	"cmp"
	"slices"

	"github.com/fluxcd/pkg/ssa"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/internal/protect"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

func (s *synchronization) sluice() protect.Installation {
	return protect.Installation{Here: s.target.Local, Namespace: s.Namespace, FluxSources: s.FluxSources, Helm: s.clearance.HelmReplaced}
}

// leaveUnapplied records that a replaced object was not sent.
func (s *synchronization) leaveUnapplied(object *unstructured.Unstructured) {
	s.applied.Replaced = append(s.applied.Replaced, kubeobj.NameOf(object))
	s.leaveAlone(object, protect.StandsIn)
}

// withoutVital takes out of stale what a prune must never delete.
func (s *synchronization) withoutVital(stale kubeobj.Objects) kubeobj.Objects {
	dropsItself := slices.ContainsFunc(stale, s.isItself)
	return slices.DeleteFunc(stale, func(object *unstructured.Unstructured) bool {
		why := s.whyVital(object, dropsItself)
		if why != "" {
			s.applied.Unpruned = append(s.applied.Unpruned, kubeobj.NameOf(object))
			s.leaveAlone(object, why)
		}
		return why != ""
	})
}

// whyVital adds to what Sluice protects that a Kustomization keeps itself going.
func (s *synchronization) whyVital(object *unstructured.Unstructured, dropsItself bool) string {
	living := s.kustomization.DeletionTimestamp.IsZero()
	switch why := s.sluice().WhyVital(object); {
	case why != "" || !s.target.Local:
		return why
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
		kubeobj.NameOf(object) == kubeobj.ObjectName(ref.Kind, cmp.Or(ref.Namespace, s.kustomization.Namespace), ref.Name)
}

func (s *synchronization) leaveAlone(object *unstructured.Unstructured, why string) {
	s.note(kubeobj.NameOf(object), ssa.SkippedAction)
	s.notes = append(s.notes, kubeobj.NameOf(object)+" is left alone: "+why)
}
