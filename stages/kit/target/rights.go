package target

import (
	"context"

	"github.com/fluxcd/cli-utils/pkg/object"
	authorizationv1 "k8s.io/api/authorization/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Refuses reports whether the cluster is sure to refuse the target's user a verb on an object: the user
// lacks the right, or the object lacks a namespace. It is false if the cluster cannot be asked.
func (t *Target) Refuses(ctx context.Context, verb string, id object.ObjMetadata) bool {
	mapping, err := t.Client.RESTMapper().RESTMapping(id.GroupKind)
	if err != nil {
		return false
	}
	if mapping.Scope.Name() == apimeta.RESTScopeNameNamespace && id.Namespace == "" {
		return true
	}
	if t.Privileged() { // a worker may have more rights than the process that asks
		return false
	}
	allowed, err := t.review(ctx, verb, mapping, id)
	return err == nil && !allowed
}

// Allows reports whether the cluster has said that the target's user has a verb on an object.
func (t *Target) Allows(ctx context.Context, verb string, id object.ObjMetadata) bool {
	mapping, err := t.Client.RESTMapper().RESTMapping(id.GroupKind)
	if err != nil {
		return false
	}
	allowed, _ := t.review(ctx, verb, mapping, id)
	return allowed
}

func (t *Target) review(ctx context.Context, verb string, mapping *apimeta.RESTMapping, id object.ObjMetadata) (allowed bool, _ error) {
	if mapping.Scope.Name() != apimeta.RESTScopeNameNamespace {
		id.Namespace = ""
	}
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Group: id.GroupKind.Group, Resource: mapping.Resource.Resource, Namespace: id.Namespace, Name: id.Name,
	}
	if id.GroupKind == (schema.GroupKind{Kind: "Namespace"}) { // the API server authorizes a Namespace within itself
		review.Spec.ResourceAttributes.Namespace = id.Name
	}
	err := t.Client.Create(ctx, review)
	return err == nil && review.Status.Allowed, err
}
