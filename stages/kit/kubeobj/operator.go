package kubeobj

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// The names of Flux Operator. Its group is also the prefix of its annotations.
const (
	OperatorGroup   = "fluxcd.controlplane.io"
	ResourceSetKind = "ResourceSet"
)

// IsResourceSet reports whether object is a ResourceSet of Flux Operator.
func IsResourceSet(object *unstructured.Unstructured) bool {
	return object.GetKind() == ResourceSetKind && object.GroupVersionKind().Group == OperatorGroup
}
