package kubeobj

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Objects are a run's rendered objects, in the order of the build.
type Objects []*unstructured.Unstructured

// UnmarshalJSON decodes integers as int64. Unlike Unstructured's decoder, it accepts a document with
// no apiVersion, which a plain render can hold.
func (o *Objects) UnmarshalJSON(data []byte) error {
	var documents []any
	if err := json.Unmarshal(data, &documents); err != nil {
		return err
	}
	*o = make(Objects, len(documents))
	for i, document := range documents {
		content, _ := document.(map[string]any)
		(*o)[i] = &unstructured.Unstructured{Object: content}
	}
	return nil
}

// ObjectName returns Kind/namespace/name, or Kind/name without a namespace.
func ObjectName(kind, namespace, name string) string {
	if namespace == "" {
		return kind + "/" + name
	}
	return kind + "/" + namespace + "/" + name
}

// NameOf returns the [ObjectName] of object.
func NameOf(object *unstructured.Unstructured) string {
	return ObjectName(object.GetKind(), object.GetNamespace(), object.GetName())
}

// IsFluxKustomization reports whether object is a Flux Kustomization, of any version.
func IsFluxKustomization(object *unstructured.Unstructured) bool {
	return object.GetKind() == kustomizev1.KustomizationKind && object.GroupVersionKind().Group == kustomizev1.GroupVersion.Group
}

// IsHelmRelease reports whether object is a HelmRelease, of any version.
func IsHelmRelease(object *unstructured.Unstructured) bool {
	return object.GetKind() == helmv2.HelmReleaseKind && object.GroupVersionKind().Group == helmv2.GroupVersion.Group
}

// DocumentOf returns object in the form that traces hold.
func DocumentOf(object *unstructured.Unstructured) (map[string]any, error) {
	encoded, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	return jsondoc.Document(encoded)
}

// ContentOf returns a live object as a document, without its status and the metadata that the server manages.
func ContentOf(live *unstructured.Unstructured) (map[string]any, error) {
	document, err := DocumentOf(live)
	delete(document, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(document, "metadata", field)
	}
	return document, err
}
