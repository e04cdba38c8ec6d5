package kubeobj

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// ParentOf returns the Kustomization that applied object, by its owner labels.
func ParentOf(object metav1.Object) (parent types.NamespacedName, found bool) {
	group := kustomizev1.GroupVersion.Group
	parent = types.NamespacedName{Namespace: object.GetLabels()[group+"/namespace"], Name: object.GetLabels()[group+"/name"]}
	return parent, parent.Namespace != "" && parent.Name != ""
}

// Decrypts reports whether a Kustomization has spec.decryption.
func Decrypts(kustomization *unstructured.Unstructured) bool {
	decryption, _, _ := unstructured.NestedFieldNoCopy(kustomization.Object, "spec", "decryption")
	return decryption != nil
}
