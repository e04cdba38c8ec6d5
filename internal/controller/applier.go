package controller

import (
	"cmp"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Ref names an object of one of Flux's kinds.
type Ref struct {
	Kind string
	client.ObjectKey
}

// NewRef returns the reference to an object.
func NewRef(kind, namespace, name string) Ref {
	return Ref{Kind: kind, ObjectKey: client.ObjectKey{Namespace: namespace, Name: name}}
}

// String returns Kind/namespace/name.
func (r Ref) String() string { return kubeobj.ObjectName(r.Kind, r.Namespace, r.Name) }

// Argument returns the name that sluice rollback and sluice approve take. A Kustomization needs no kind there.
func (r Ref) Argument() string {
	if r.Kind == kustomizev1.KustomizationKind {
		return r.ObjectKey.String()
	}
	return r.String()
}

// ParseKey reads a namespace/name.
func ParseKey(text string) client.ObjectKey {
	namespace, name, _ := strings.Cut(text, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

// KeysOfKind returns the names of the references that are of kind.
func KeysOfKind(kind string, refs ...Ref) (keys []client.ObjectKey) {
	for _, ref := range refs {
		if ref.Kind == kind {
			keys = append(keys, ref.ObjectKey)
		}
	}
	return keys
}

// Applier is what a Kustomization and a HelmRelease have in common. Its pointers lead into the object's status.
type Applier struct {
	Object Object
	Ref    Ref
	// Key names the object's runs in the log.
	Key bus.Key
	// Source has the artifact that is rendered.
	Source    Ref
	DependsOn []api.Dependency
	Suspended bool
	// Target is [store.Event.Target].
	Target string

	Runs               *api.RunStatus
	ObservedGeneration *int64
	HandledRequest     *string
	Rollback           **api.Rollback
	Deletions          **api.Deletions
	Healthy            *api.HealthyRenders
}

// NewApplier returns an empty HelmRelease for that kind, and else an empty Kustomization.
func NewApplier(kind string) Object {
	if kind == helmv2.HelmReleaseKind {
		return &api.HelmRelease{}
	}
	return &api.Kustomization{}
}

// NewApplierList is [NewApplier] for a list.
func NewApplierList(kind string) client.ObjectList {
	if kind == helmv2.HelmReleaseKind {
		return &api.HelmReleaseList{}
	}
	return &api.KustomizationList{}
}

// ApplierOf returns the zero value for an object of another kind.
func ApplierOf(object client.Object) Applier {
	switch object := object.(type) {
	case *api.Kustomization:
		return Applier{
			Object:             object,
			Ref:                NewRef(kustomizev1.KustomizationKind, object.Namespace, object.Name),
			Key:                RunKey(object),
			Source:             SourceOf(object.Namespace, &object.Spec),
			Target:             targetOf(object),
			DependsOn:          object.Spec.DependsOn,
			Suspended:          object.Spec.Suspend,
			Runs:               &object.Status.RunStatus,
			ObservedGeneration: &object.Status.ObservedGeneration,
			HandledRequest:     &object.Status.LastHandledReconcileAt,
			Rollback:           &object.Status.Rollback,
			Deletions:          &object.Status.Deletions,
			Healthy:            &object.Status.HealthyRenders,
		}
	case *api.HelmRelease:
		ref := NewRef(helmv2.HelmReleaseKind, object.Namespace, object.Name)
		return Applier{
			Object:             object,
			Ref:                ref,
			Key:                KeyOf(ref),
			Source:             ChartOf(object),
			Target:             target.NameOf(object.Namespace, object.Spec.KubeConfig),
			DependsOn:          object.Spec.DependsOn,
			Suspended:          object.Spec.Suspend,
			Runs:               &object.Status.RunStatus,
			ObservedGeneration: &object.Status.ObservedGeneration,
			HandledRequest:     &object.Status.LastHandledReconcileAt,
			Rollback:           &object.Status.Rollback,
			Deletions:          &object.Status.Deletions,
			Healthy:            &object.Status.HealthyRenders,
		}
	}
	return Applier{}
}

func targetOf(k *api.Kustomization) string {
	if k.Spec.Member != nil {
		return "" // its key names the cluster
	}
	return target.NameOf(k.Namespace, k.Spec.KubeConfig)
}

// SourceOf names the source of a Kustomization in namespace.
func SourceOf(namespace string, spec *api.KustomizationSpec) Ref {
	return NewRef(spec.SourceRef.Kind, cmp.Or(spec.SourceRef.Namespace, namespace), spec.SourceRef.Name)
}

// ChartOf names the source whose artifact is a release's chart. For spec.chart, that is the HelmChart made from it.
func ChartOf(release *api.HelmRelease) Ref {
	switch spec := release.Spec; {
	case spec.ChartRef != nil:
		return NewRef(spec.ChartRef.Kind, cmp.Or(spec.ChartRef.Namespace, release.Namespace), spec.ChartRef.Name)
	case spec.Chart != nil:
		name := helmv2.HelmRelease{ObjectMeta: release.ObjectMeta}.GetHelmChartName()
		return NewRef(sourcev1.HelmChartKind, spec.Chart.GetNamespace(release.Namespace), name)
	}
	return Ref{}
}

// Dependencies resolves spec.dependsOn, in order.
func (a Applier) Dependencies() []Ref {
	refs := make([]Ref, len(a.DependsOn))
	for i, dependency := range a.DependsOn {
		refs[i] = NewRef(cmp.Or(dependency.Kind, a.Ref.Kind), cmp.Or(dependency.Namespace, a.Ref.Namespace), dependency.Name)
	}
	return refs
}

// Inventory returns the entries of status.inventory.
func (a Applier) Inventory() (entries []kustomizev1.ResourceRef) {
	switch object := a.Object.(type) {
	case *api.Kustomization:
		return cmp.Or(object.Status.Inventory, &kustomizev1.ResourceInventory{}).Entries
	case *api.HelmRelease:
		for _, entry := range cmp.Or(object.Status.Inventory, &helmv2.ResourceInventory{}).Entries {
			entries = append(entries, kustomizev1.ResourceRef(entry))
		}
	}
	return entries
}

// CheckSourceAccess refuses a source in another namespace than its user's, if the options forbid that.
func (o Options) CheckSourceAccess(namespace string, source Ref) error {
	if !o.NoCrossNamespaceRefs || source.Namespace == namespace {
		return nil
	}
	message := fmt.Sprintf("can't access '%s', cross-namespace references have been blocked", source)
	return &decision.NotReadyError{Reason: decision.AccessDeniedReason, Message: message, Stalled: true}
}
