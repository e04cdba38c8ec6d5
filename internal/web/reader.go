package web

import (
	"cmp"
	"context"
	"strings"

	"github.com/sluice-gitops/sluice/api/changepolicy"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/store"
)

// reader says what the sender of one request may see.
type reader struct {
	// guard is nil if the reader may see everything.
	guard *Guard
	ctx   context.Context
	user  user
	// kinds saves a request from asking discovery again for a kind that the cluster lacks.
	kinds map[schema.GroupKind]*apimeta.RESTMapping
	// err is the first check that could not be made. From then on, nothing is granted.
	err error
}

// mayList reports whether the reader may see an owner in the overview.
func (r *reader) mayList(owner bus.Key) bool {
	return r.may("list", kindOf(owner), owner.Namespace, "")
}

// mayGet reports whether the reader may see an owner's runs.
func (r *reader) mayGet(owner bus.Key) bool {
	return r.may("get", kindOf(owner), owner.Namespace, owner.Name)
}

// maySee reports whether the reader may see an object's content. This cluster's
// RBAC does not cover a remote cluster's objects, so those need the right to read its kubeconfig.
func (r *reader) maySee(o *provenance.Object) bool {
	if config := kubeConfigOf(o.Run()); config != nil {
		namespace, _, _ := strings.Cut(o.Run().Name, "/")
		var name string // without a secretRef, the reader must be able to get every Secret in the namespace
		if config.SecretRef != nil {
			name = config.SecretRef.Name
		}
		return r.may("get", schema.GroupKind{Kind: "Secret"}, namespace, name)
	}
	kind, name := o.Resource()
	return r.may("get", kind, o.Namespace(), name)
}

func kubeConfigOf(run *provenance.Run) *meta.KubeConfigReference {
	if release := run.Spec.Release; release != nil {
		return release.Spec.KubeConfig
	}
	return run.Spec.Kustomization.KubeConfig
}

// may asks for the widest right first, since that one answer serves for most objects.
func (r *reader) may(verb string, kind schema.GroupKind, namespace, name string) bool {
	if r.guard == nil {
		return true
	}
	mapping := r.mappingOf(kind)
	if mapping.Scope.Name() == apimeta.RESTScopeNameRoot {
		namespace = "" // a Role there would otherwise grant the right
	}
	group := kind.Group
	resource := mapping.Resource.Resource
	for _, wanted := range []right{{verb, group, resource, "", ""}, {verb, group, resource, namespace, ""}, {verb, group, resource, namespace, name}} {
		if r.err != nil {
			return false
		}
		var granted bool
		granted, r.err = r.guard.grants(r.ctx, r.user, wanted)
		if granted {
			return true
		}
	}
	return false
}

// mappingOf treats a kind that the cluster lacks as cluster-scoped, which is the stricter guess.
func (r *reader) mappingOf(kind schema.GroupKind) *apimeta.RESTMapping {
	if known := r.kinds[kind]; known != nil {
		return known
	}
	mapping, err := r.guard.cluster.RESTMapper().RESTMapping(kind)
	if err != nil {
		mapping = &apimeta.RESTMapping{Scope: apimeta.RESTScopeRoot}
		mapping.Resource, _ = apimeta.UnsafeGuessKindToResource(kind.WithVersion(""))
	}
	r.kinds[kind] = mapping
	return mapping
}

func kindOf(owner bus.Key) schema.GroupKind {
	group := cmp.Or(map[string]string{
		kustomizev1.KustomizationKind: kustomizev1.GroupVersion.Group, helmv2.HelmReleaseKind: helmv2.GroupVersion.Group,
		fleet.Kind: fleet.GroupVersion().Group, changepolicy.Kind: changepolicy.GroupVersion().Group,
	}[store.OwnerKind(owner)], sourcev1.GroupVersion.Group)
	return schema.GroupKind{Group: group, Kind: store.OwnerKind(owner)}
}

// keyOf returns the owner of a run.
func keyOf(run *provenance.Run) bus.Key {
	namespace, name, found := strings.Cut(run.Name, "/")
	if !found {
		return bus.Key{Cluster: store.LocalCluster, Kind: store.FolderKind, Namespace: run.Name, Name: run.Name}
	}
	return bus.Key{Cluster: cmp.Or(run.Cluster, store.LocalCluster), Kind: cmp.Or(run.Kind, kustomizev1.KustomizationKind), Namespace: namespace, Name: name}
}
