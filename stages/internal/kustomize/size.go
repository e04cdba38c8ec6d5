package kustomize

import (
	"encoding/json"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// The approximate bytes, without text, of a YAML node with its snapshot, of a step, and of a value in a trace.
const (
	nodeSize  = 220
	stepSize  = 500
	valueSize = 80
)

// estimateSize estimates the bytes that caching the build takes.
func (b *builtBase) estimateSize() int {
	settings, _ := json.Marshal([]any{b.acc.specs, b.acc.vars}) // the draft encodes them in the same way
	size := stepSize + 3*len(settings)
	for _, path := range slices.Concat(b.folders, b.reads.Files, b.reads.Folders, b.reads.Listings) {
		size += valueSize + len(path)
	}
	for _, o := range b.acc.objects {
		size += sizeOfNode(o.res.YNode())
	}
	for _, step := range b.steps {
		size += stepSize * (1 + len(step.Within))
		if step.Patch != nil {
			size += len(step.Patch.Text)
		}
		for _, effect := range step.Effects {
			size += sizeOfValue(effect.Created)
			for _, change := range effect.Changes {
				size += len(change.Field) + sizeOfValue(change.From) + sizeOfValue(change.To)
			}
		}
	}
	return size
}

func sizeOfNode(node *yaml.Node) int {
	size := nodeSize + len(node.Value) + len(node.HeadComment) + len(node.LineComment) + len(node.FootComment)
	for _, child := range node.Content {
		size += sizeOfNode(child)
	}
	return size
}

func sizeOfValue(value any) int {
	size := valueSize
	switch value := value.(type) {
	case string:
		size += len(value)
	case map[string]any:
		for key, child := range value {
			size += len(key) + sizeOfValue(child)
		}
	case []any:
		for _, entry := range value {
			size += sizeOfValue(entry)
		}
	}
	return size
}
