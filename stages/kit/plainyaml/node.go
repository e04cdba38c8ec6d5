package plainyaml

import (
	"encoding/json"
	"math"
	"strconv"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Node returns the node that kyaml's FromMap makes of a value from encoding/json or [Document], without lines and columns.
func Node(value any) (_ *yaml.Node, ok bool) {
	switch value := value.(type) {
	case map[string]any:
		keys, ok := sortedKeys(value)
		node := collection(yaml.MappingNode, yaml.NodeTagMap, 2*len(keys))
		for i := 0; ok && i < len(keys); i++ {
			node.Content[2*i] = scalar(yaml.NodeTagString, keys[i])
			node.Content[2*i+1], ok = Node(value[keys[i]])
		}
		return node, ok
	case []any:
		node := collection(yaml.SequenceNode, yaml.NodeTagSeq, len(value))
		ok := true
		for i := 0; ok && i < len(value); i++ {
			node.Content[i], ok = Node(value[i])
		}
		return node, ok
	case string:
		return stringNode(value)
	case bool:
		return scalar(yaml.NodeTagBool, strconv.FormatBool(value)), true
	case json.Number: // as the float64 that it stands for
		return scalar(yaml.NodeTagInt, string(value)), IsInteger(string(value)) && value[0] != '-' && len(value) < len("1000000")
	case float64: // the library writes a million or more with an exponent
		return scalar(yaml.NodeTagInt, strconv.Itoa(int(value))), value == math.Trunc(value) && !math.Signbit(value) && value < 1e6
	}
	return scalar(yaml.NodeTagNull, "null"), value == nil
}

func scalar(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value}
}

func collection(kind yaml.Kind, tag string, size int) *yaml.Node {
	if size == 0 {
		return &yaml.Node{Kind: kind, Tag: tag, Style: yaml.FlowStyle}
	}
	return &yaml.Node{Kind: kind, Tag: tag, Content: make([]*yaml.Node, size)}
}

// stringNode leaves the choice of quotes to the library. For one line, that is the same at any depth.
func stringNode(text string) (_ *yaml.Node, ok bool) {
	if IsWord(text) {
		return scalar(yaml.NodeTagString, text), true
	}
	if !Printable(text) {
		return nil, false
	}
	holder, err := yaml.FromMap(map[string]any{"k": text})
	if err != nil {
		return nil, false
	}
	node := holder.YNode().Content[1]
	node.Line = 0
	node.Column = 0
	return node, true
}
