package kubeobj

import (
	"maps"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// SetOwnerLabels marks object as a Kustomization's. It leaves annotations alone:
// reading them would turn a null into "".
func SetOwnerLabels(object *unstructured.Unstructured, namespace, name string) {
	labels := map[string]string{}
	maps.Copy(labels, object.GetLabels())
	labels[kustomizev1.GroupVersion.Group+"/name"] = name
	labels[kustomizev1.GroupVersion.Group+"/namespace"] = namespace
	object.SetLabels(labels)
}
