package install

import (
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// keepOtherVersions adds to crd the versions that only installed has, such as
// v1beta2. Objects may be stored in them, and repositories may still name them.
func keepOtherVersions(crd *unstructured.Unstructured, installed *apiextensionsv1.CustomResourceDefinition) error {
	wanted, err := toTypedCRD(crd)
	if err != nil {
		return err
	}
	versions, _, err := unstructured.NestedSlice(crd.Object, "spec", "versions")
	if err != nil {
		return err
	}
	for _, version := range installed.Spec.Versions {
		if slices.ContainsFunc(wanted.Spec.Versions, func(ours apiextensionsv1.CustomResourceDefinitionVersion) bool { return ours.Name == version.Name }) {
			continue
		}
		version.Storage = false
		kept, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&version)
		if err != nil {
			return err
		}
		versions = append(versions, kept)
	}
	return unstructured.SetNestedSlice(crd.Object, versions, "spec", "versions")
}

// firstMissing names a version or field of wanted that installed does not serve.
func firstMissing(wanted, installed *apiextensionsv1.CustomResourceDefinition) string {
	for _, version := range wanted.Spec.Versions {
		i := slices.IndexFunc(installed.Spec.Versions, func(candidate apiextensionsv1.CustomResourceDefinitionVersion) bool {
			return candidate.Name == version.Name && candidate.Served
		})
		if i < 0 {
			return "version " + version.Name
		}
		if field := missingField(version.Schema.OpenAPIV3Schema, installed.Spec.Versions[i].Schema.OpenAPIV3Schema); field != "" {
			return "the field " + field
		}
	}
	return ""
}

func missingField(wanted, installed *apiextensionsv1.JSONSchemaProps) string {
	if wanted.Items != nil && installed.Items != nil {
		return missingField(wanted.Items.Schema, installed.Items.Schema)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.Properties)) {
		property, ok := installed.Properties[name]
		if !ok {
			return "." + name
		}
		if field := missingField(new(wanted.Properties[name]), &property); field != "" {
			return "." + name + field
		}
	}
	return ""
}
