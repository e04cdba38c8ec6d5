// Package overview turns the statuses in a cluster into one model, which sluice status, the page and the
// metrics all show. Start at [Reader.Read], which lists the objects, and at [Summarize], which finds what needs a person.
package overview

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/api/changepolicy"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Kinds returns the kinds that an overview has, sources last.
func Kinds(withReleases bool) []schema.GroupVersionKind {
	kinds := []schema.GroupVersionKind{kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), fleet.GroupVersion().WithKind(fleet.Kind), changepolicy.GroupVersion().WithKind(changepolicy.Kind)}
	if withReleases {
		kinds = append(kinds, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	}
	for _, kind := range sourcespec.Kinds() {
		kinds = append(kinds, sourcev1.GroupVersion.WithKind(kind.Name))
	}
	return kinds
}

// Reader lists objects, from a cache or from the API server.
type Reader struct {
	client.Reader
	Scheme *runtime.Scheme
}

// Read adds the objects of one kind to an overview. A kind that the cluster lacks has none.
func (r Reader) Read(ctx context.Context, into *view.Overview, kind schema.GroupVersionKind, options ...client.ListOption) error {
	empty, err := r.Scheme.New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	list, isList := empty.(client.ObjectList)
	if !isList {
		return errors.Join(err, errors.New(kind.Kind+" has no list"))
	}
	err = r.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	if apimeta.IsNoMatchError(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return apimeta.EachListItem(list, func(item runtime.Object) error {
		object, _ := item.(client.Object)
		switch {
		case kind.Group == sourcev1.GroupVersion.Group:
			into.Sources = append(into.Sources, OwnerOf(object))
		case kind.Kind == changepolicy.Kind:
			into.Policies = append(into.Policies, OwnerOf(object))
		default:
			into.Owners = append(into.Owners, OwnerOf(object))
		}
		return nil
	})
}
