package target

import (
	"context"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Find returns the live object of an inventory entry, or nil if there is none. Entries are recorded before the
// apply, so an entry may name an object that could never exist.
//
// Before you act on a nil, use a reader from [Target.Rediscover]: a version that only stale discovery lists
// answers 404, as if the object were gone.
func Find(ctx context.Context, reader client.Client, entry kustomizev1.ResourceRef) (*unstructured.Unstructured, error) {
	id, err := object.ParseObjMetadata(entry.ID)
	if err != nil {
		return nil, err
	}
	mapping, err := reader.RESTMapper().RESTMapping(id.GroupKind, entry.Version)
	if apimeta.IsNoMatchError(err) {
		mapping, err = reader.RESTMapper().RESTMapping(id.GroupKind)
	}
	if apimeta.IsNoMatchError(err) {
		// The first discovery leaves out an API whose server is down. Asked for by its version, it fails.
		mapping, err = reader.RESTMapper().RESTMapping(id.GroupKind, entry.Version)
	}
	if apimeta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	invalidNamespace := mapping.Scope.Name() == apimeta.RESTScopeNameNamespace && !isPathSegment(id.Namespace)
	if invalidNamespace || !isPathSegment(id.Name) {
		return nil, nil
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(mapping.GroupVersionKind)
	if err := reader.Get(ctx, client.ObjectKey{Namespace: id.Namespace, Name: id.Name}, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func isPathSegment(name string) bool {
	return name != "" && len(rest.IsValidPathSegmentName(name)) == 0
}
