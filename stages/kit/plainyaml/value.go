package plainyaml

import (
	"encoding/json"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Document returns the value of the JSON that kyaml makes of a mapping, with json.Number for numbers.
func Document(node *yaml.Node) (document map[string]any, ok bool) {
	value, ok := valueOf(node)
	document, isMap := value.(map[string]any)
	return document, ok && isMap
}

func valueOf(node *yaml.Node) (_ any, ok bool) {
	if !isBare(node) {
		return nil, false
	}
	switch {
	case node.Kind == yaml.MappingNode && hasTagOrNone(node, yaml.NodeTagMap) && len(node.Content)%2 == 0:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if !isBare(key) || !isString(key) || len(key.Value) > maxKey {
				return nil, false
			}
			fields[key.Value], ok = valueOf(node.Content[i+1])
			if !ok {
				return nil, false
			}
		}
		return fields, 2*len(fields) == len(node.Content) // a key that comes twice is an error
	case node.Kind == yaml.SequenceNode && hasTagOrNone(node, yaml.NodeTagSeq):
		entries := make([]any, len(node.Content))
		for i, entry := range node.Content {
			entries[i], ok = valueOf(entry)
			if !ok {
				return nil, false
			}
		}
		return entries, true
	case isString(node):
		return node.Value, true
	case node.Kind != yaml.ScalarNode || node.Style != 0:
		return nil, false
	case hasTagOrNone(node, yaml.NodeTagInt) && IsInteger(node.Value):
		return json.Number(node.Value), true
	}
	isBool := node.Value == "true" || node.Value == "false"
	return node.Value == "true", isBool && hasTagOrNone(node, yaml.NodeTagBool)
}

func hasTagOrNone(node *yaml.Node, tag string) bool { return node.Tag == "" || node.Tag == tag }

// isBare reports whether node has no anchor, no block style and no comment. A printed comment can
// change the meaning of the text.
func isBare(node *yaml.Node) bool {
	return node != nil && node.Anchor == "" && node.HeadComment == "" && node.LineComment == "" && node.FootComment == "" &&
		node.Style&^(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle|yaml.FlowStyle) == 0
}

func isString(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode || node.Value == "<<" || !Printable(node.Value) {
		return false
	}
	if node.Tag == "" {
		return node.ShortTag() == yaml.NodeTagString
	}
	return node.Tag == yaml.NodeTagString
}
