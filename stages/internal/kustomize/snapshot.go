package kustomize

import (
	"encoding/json"
	"slices"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/plainyaml"
)

// The annotations that hold build metadata.
const (
	originAnnotation          = "config.kubernetes.io/origin"
	transformationsAnnotation = "alpha.config.kubernetes.io/transformations"
)

// snapshot returns a resource as its author sees it: without kustomize's internal annotations, and
// with the other annotations as strings. It shares the unchanged fields with earlier, which may be nil.
func (r *Render) snapshot(res *resource.Resource, earlier map[string]any) map[string]any {
	document := plainObject(res.YNode(), earlier)
	metadata, _ := document["metadata"].(map[string]any)
	if _, annotated := metadata["annotations"]; !annotated {
		return document
	}
	annotations := map[string]any{}
	for key, value := range res.GetAnnotations() {
		isBuildMetadata := key == originAnnotation || key == transformationsAnnotation
		isInternal := key == templateAnnotation || slices.Contains(resource.BuildAnnotations, key)
		isProvisional := isBuildMetadata && !r.finalized
		if !isInternal && !isProvisional {
			annotations[key] = value
		}
	}
	metadata["annotations"] = annotations
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	return document
}

// plainObject is [plain] for an object. Most steps change only its metadata, so it takes each other field
// that is unchanged from earlier.
func plainObject(node *yaml.Node, earlier map[string]any) map[string]any {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	fields := make(map[string]any, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i].Value
		value, known := earlier[key]
		if !known || key == yaml.MetadataField || !hasValue(node.Content[i+1], value) {
			value = plain(node.Content[i+1])
		}
		fields[key] = value
	}
	return fields
}

// hasValue reports whether [plain] is sure to return value for node.
func hasValue(node *yaml.Node, value any) bool {
	switch node.Kind {
	case yaml.MappingNode:
		fields, isMap := value.(map[string]any)
		if !isMap || 2*len(fields) != len(node.Content) {
			return false
		}
		keys := make([]string, 0, usualKeys)
		for i := 0; i < len(node.Content); i += 2 {
			keys = append(keys, node.Content[i].Value)
			if field, known := fields[node.Content[i].Value]; !known || !hasValue(node.Content[i+1], field) {
				return false
			}
		}
		slices.Sort(keys)
		return len(slices.Compact(keys)) == len(fields) // a key may come twice
	case yaml.SequenceNode:
		entries, isList := value.([]any)
		return isList && slices.EqualFunc(node.Content, entries, hasValue)
	}
	if text, isText := value.(string); isText && node.ShortTag() == yaml.NodeTagString {
		return text == node.Value
	}
	return plainScalar(node) == value
}

// usualKeys is enough for the keys of most maps to stay on the stack.
const usualKeys = 16

// plain converts a YAML node to the values of a JSON document.
func plain(node *yaml.Node) any {
	switch node.Kind {
	case yaml.MappingNode:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i+1 < len(node.Content); i += 2 {
			fields[node.Content[i].Value] = plain(node.Content[i+1])
		}
		return fields
	case yaml.SequenceNode:
		entries := make([]any, len(node.Content))
		for i, entry := range node.Content {
			entries[i] = plain(entry)
		}
		return entries
	default:
		return plainScalar(node)
	}
}

func plainScalar(node *yaml.Node) any {
	switch tag := node.ShortTag(); {
	case tag == yaml.NodeTagString:
		return node.Value
	case tag == yaml.NodeTagInt && node.Kind == yaml.ScalarNode && plainyaml.IsInteger(node.Value):
		return json.Number(node.Value)
	}
	var value any
	if err := node.Decode(&value); err != nil {
		return node.Value
	}
	switch value.(type) {
	case nil, bool, string:
		return value
	}
	encoded, err := json.Marshal(value)
	switch {
	case err != nil:
		return node.Value
	case encoded[0] == '"': // a timestamp
		return string(encoded[1 : len(encoded)-1])
	}
	return json.Number(encoded)
}
