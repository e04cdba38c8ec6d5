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
	case node.Kind == yaml.MappingNode && (node.Tag == "" || node.Tag == yaml.NodeTagMap) && len(node.Content)%2 == 0:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			if !isBare(key) || !isString(key) || len(key.Value) > maxKey {
				return nil, false
			}
			if fields[key.Value], ok = valueOf(node.Content[i+1]); !ok {
				return nil, false
			}
		}
		return fields, 2*len(fields) == len(node.Content) // a key that comes twice is an error
	case node.Kind == yaml.SequenceNode && (node.Tag == "" || node.Tag == yaml.NodeTagSeq):
		entries := make([]any, len(node.Content))
		for i, entry := range node.Content {
			if entries[i], ok = valueOf(entry); !ok {
				return nil, false
			}
		}
		return entries, true
	case isString(node):
		return node.Value, true
	case node.Kind != yaml.ScalarNode || node.Style != 0:
		return nil, false
	case (node.Tag == "" || node.Tag == yaml.NodeTagInt) && IsInteger(node.Value):
		return json.Number(node.Value), true
	}
	return node.Value == "true", (node.Tag == "" || node.Tag == yaml.NodeTagBool) && (node.Value == "true" || node.Value == "false")
}

// isBare declines comments too: where they are printed can change what the text means.
func isBare(node *yaml.Node) bool {
	return node != nil && node.Anchor == "" && node.HeadComment == "" && node.LineComment == "" && node.FootComment == "" &&
		node.Style&^(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle|yaml.FlowStyle) == 0
}

func isString(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value != "<<" && Printable(node.Value) &&
		(node.Tag == yaml.NodeTagString || node.Tag == "" && node.ShortTag() == yaml.NodeTagString)
}
