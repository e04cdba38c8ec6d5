package kustomize

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"
)

// definitions is a file of the crds field: OpenAPI definitions by Go type name.
type definitions map[string]struct {
	Schema struct {
		Properties map[string]property `json:"properties"`
	}
}

// property holds the extensions that tell transformers about a field.
type property struct {
	Ref           string  `json:"$ref"`
	Annotation    *string `json:"x-kubernetes-annotation"`
	LabelSelector *string `json:"x-kubernetes-label-selector"`
	Identity      *string `json:"x-kubernetes-identity"`
	RefVersion    *string `json:"x-kubernetes-object-ref-api-version"`
	RefKind       *string `json:"x-kubernetes-object-ref-kind"`
	RefNameKey    string  `json:"x-kubernetes-object-ref-name-key"`
}

func parseCRDs(content []byte) (*fieldSpecs, error) {
	var all definitions
	if err := yaml.Unmarshal(content, &all); err != nil {
		return nil, fmt.Errorf("crds takes OpenAPI definitions by type name, not CustomResourceDefinitions: %w", err)
	}
	specs := &fieldSpecs{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		properties := all[name].Schema.Properties
		lacks := func(field string) bool {
			_, has := properties[field]
			return !has
		}
		if !slices.ContainsFunc([]string{"apiVersion", "kind", "metadata"}, lacks) {
			all.collect(specs, resid.Gvk{Kind: name[strings.LastIndex(name, ".")+1:]}, []string{name}, "")
		}
	}
	return specs, nil
}

// collect adds the marked fields of the last type in typePath. That type is at prefix within kind.
func (d definitions) collect(specs *fieldSpecs, kind resid.Gvk, typePath []string, prefix string) {
	properties := d[typePath[len(typePath)-1]].Schema.Properties
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		field := properties[name]
		spec := types.FieldSpec{Gvk: kind, Path: prefix + name}
		if field.Annotation != nil {
			specs.CommonAnnotations = append(specs.CommonAnnotations, spec)
		}
		if field.LabelSelector != nil {
			specs.CommonLabels = append(specs.CommonLabels, spec)
		}
		if field.Identity != nil {
			specs.NamePrefix = append(specs.NamePrefix, spec)
		}
		if field.RefVersion != nil && field.RefKind != nil {
			specs.NameReference = append(specs.NameReference, nameReference{
				Gvk:       resid.Gvk{Kind: *field.RefKind, Version: *field.RefVersion},
				Referrers: types.FsSlice{{Gvk: kind, Path: spec.Path + "/" + cmp.Or(field.RefNameKey, "name")}},
			})
		}
		if field.Ref != "" && !slices.Contains(typePath, field.Ref) {
			d.collect(specs, kind, append(slices.Clone(typePath), field.Ref), spec.Path+"/")
		}
	}
}
