package schema

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

const crdKind = "CustomResourceDefinition"

// props is the schema of one value.
type props = apiextensionsv1.JSONSchemaProps

// definition is a CRD. Its schemas are large, so each is decoded when an object needs it.
type definition struct {
	kind       runtimeschema.GroupKind
	namespaced bool
	// served has the undecoded schema of each version that is served.
	served  map[string]map[string]any
	decoded map[string]*kindSchema
}

// kindSchema is the schema of a kind in one version.
type kindSchema struct {
	root       *props
	namespaced bool
	// rules is nil for a kind of Kubernetes.
	rules *celRules
}

func isCRD(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind() == apiextensionsv1.SchemeGroupVersion.WithKind(crdKind)
}

func newDefinition(crd *unstructured.Unstructured) *definition {
	d := &definition{served: map[string]map[string]any{}, decoded: map[string]*kindSchema{}}
	d.kind.Group = textAt(crd.Object, "/spec/group")
	d.kind.Kind = textAt(crd.Object, "/spec/names/kind")
	d.namespaced = textAt(crd.Object, "/spec/scope") == string(apiextensionsv1.NamespaceScoped)
	for _, entry := range entriesAt(crd.Object, "/spec/versions") {
		if entry.fields["served"] == true {
			d.served[textAt(entry.fields, "/name")] = fieldsAt(entry.fields, "/schema/openAPIV3Schema")
		}
	}
	return d
}

func (d *definition) serves(name string) bool {
	_, found := d.served[name]
	return found
}

// newest returns the highest version that is served, or "".
func (d *definition) newest() string {
	names := []string{""}
	for name := range d.served {
		names = append(names, name)
	}
	return slices.MaxFunc(names, version.CompareKubeAwareVersionStrings)
}

// schemaOf returns nil if the CRD has no valid schema for the version.
func (d *definition) schemaOf(name string) *kindSchema {
	if known, found := d.decoded[name]; found {
		return known
	}
	d.decoded[name] = nil
	root := &props{}
	if d.served[name] != nil && runtime.DefaultUnstructuredConverter.FromUnstructured(d.served[name], root) == nil {
		d.decoded[name] = &kindSchema{root: root, namespaced: d.namespaced, rules: newCELRules(root)}
	}
	return d.decoded[name]
}
