package preflight

import (
	"context"
	"fmt"

	"github.com/sluice-gitops/sluice/api/changepolicy"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Cluster is all that preflight lists. Secrets, ConfigMaps and workloads are read when they are needed.
type Cluster struct {
	// Controllers are Flux's, and Sluice has the Deployments of sluice serve.
	Controllers []Controller
	Sluice      []Controller
	// Operators are Flux Operator's FluxInstances.
	Operators []unstructured.Unstructured
	// HasPolicies says that Flux's namespace has Flux's network policies.
	HasPolicies bool

	Sources        []sourcespec.View
	Kustomizations []api.Kustomization
	Releases       []api.HelmRelease
	Fleets         []unstructured.Unstructured
	ChangePolicies []unstructured.Unstructured
	// Outdated are the kinds that the cluster has only in an older version.
	Outdated []schema.GroupVersionKind
}

// Read lists Flux's controllers and objects in all namespaces.
func Read(ctx context.Context, cluster client.Client) (*Cluster, error) {
	r := &reader{client: cluster}
	found := &r.found
	for _, deployment := range listAs[appsv1.Deployment](ctx, r, appsv1.SchemeGroupVersion.WithKind("Deployment")) {
		switch controller := controllerOf(&deployment); controller.Role {
		case "":
		case sluiceRole:
			found.Sluice = append(found.Sluice, controller)
		default:
			found.Controllers = append(found.Controllers, controller)
		}
	}
	found.Operators = r.list(ctx, schema.GroupVersionKind{Group: operatorGroup, Version: "v1", Kind: "FluxInstance"})
	found.Fleets = r.list(ctx, fleetv1.GroupVersion().WithKind(fleetv1.Kind))
	found.ChangePolicies = r.list(ctx, changepolicy.GroupVersion().WithKind(changepolicy.Kind))
	found.Kustomizations = listAs[api.Kustomization](ctx, r, kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
	found.Releases = listAs[api.HelmRelease](ctx, r, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	for _, kind := range sourcespec.Kinds() {
		for _, listed := range r.list(ctx, sourcev1.GroupVersion.WithKind(kind.Name)) {
			object := kind.New()
			r.convert(listed, object)
			found.Sources = append(found.Sources, sourcespec.ViewOf(object))
		}
	}
	if r.err == nil {
		found.HasPolicies, r.err = hasPolicies(ctx, cluster, found.Namespace())
	}
	return found, r.err
}

// hasPolicies looks for the policy that closes Flux's namespace to other namespaces.
func hasPolicies(ctx context.Context, cluster client.Reader, namespace string) (bool, error) {
	err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "allow-egress"}, &networkingv1.NetworkPolicy{})
	return err == nil, client.IgnoreNotFound(err)
}

// IsEmpty reports whether there is no sign of Flux.
func (c *Cluster) IsEmpty() bool {
	return len(c.Controllers)+len(c.Sources)+len(c.Kustomizations)+len(c.Releases)+len(c.Outdated) == 0
}

// UsesHelm reports whether the cluster has HelmReleases, or a controller for them.
func (c *Cluster) UsesHelm() bool { return len(c.Releases)+len(c.withRole(helmRole)) > 0 }

// Namespace returns that of Flux's controllers.
func (c *Cluster) Namespace() string {
	for _, role := range []string{kustomizeRole, sourceRole, helmRole} {
		if found := c.withRole(role); len(found) > 0 {
			return found[0].Namespace
		}
	}
	return install.FluxNamespace
}

func (c *Cluster) withRole(role string) (found []Controller) {
	for _, controller := range c.Controllers {
		if controller.Role == role {
			found = append(found, controller)
		}
	}
	return found
}

func refOf(view sourcespec.View) controller.Ref {
	return controller.NewRef(view.Kind.Name, view.GetNamespace(), view.GetName())
}

// reader keeps its first error, and reads nothing after that.
type reader struct {
	client client.Client
	found  Cluster
	err    error
}

// list returns nothing for a kind that the cluster lacks.
func (r *reader) list(ctx context.Context, kind schema.GroupVersionKind) []unstructured.Unstructured {
	if r.err != nil {
		return nil
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	switch err := r.client.List(ctx, list); {
	case apimeta.IsNoMatchError(err):
		if _, err := r.client.RESTMapper().RESTMapping(kind.GroupKind()); err == nil {
			r.found.Outdated = append(r.found.Outdated, kind)
		}
	case err != nil:
		r.err = fmt.Errorf("listing the objects of the kind %s: %w", kind.Kind, err)
	}
	return list.Items
}

func (r *reader) convert(from unstructured.Unstructured, into any) {
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(from.Object, into); err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", kubeobj.NameOf(&from), err)
	}
}

func listAs[Object any](ctx context.Context, r *reader, kind schema.GroupVersionKind) []Object {
	listed := r.list(ctx, kind)
	objects := make([]Object, len(listed))
	for i := range listed {
		r.convert(listed[i], &objects[i])
	}
	return objects
}
