package kustomize

import (
	"encoding/json"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// About how many bytes these take, beside their text: a YAML node with its snapshot, a step, and a value in a trace.
const (
	nodeWeight  = 220
	stepWeight  = 500
	valueWeight = 80
)

// weigh estimates the memory that keeping the build takes.
func (b *builtBase) weigh() int {
	settings, _ := json.Marshal([]any{b.pile.specs, b.pile.vars}) // they go into the draft so too
	weight := stepWeight + 3*len(settings)
	for _, path := range slices.Concat(b.folders, b.reads.Files, b.reads.Folders, b.reads.Listings) {
		weight += valueWeight + len(path)
	}
	for _, o := range b.pile.objects {
		weight += weighNode(o.res.YNode())
	}
	for _, step := range b.steps {
		if weight += stepWeight * (1 + len(step.Within)); step.Patch != nil {
			weight += len(step.Patch.Text)
		}
		for _, effect := range step.Effects {
			weight += weighValue(effect.Created)
			for _, change := range effect.Changes {
				weight += len(change.Field) + weighValue(change.From) + weighValue(change.To)
			}
		}
	}
	return weight
}

func weighNode(node *yaml.Node) int {
	weight := nodeWeight + len(node.Value) + len(node.HeadComment) + len(node.LineComment) + len(node.FootComment)
	for _, child := range node.Content {
		weight += weighNode(child)
	}
	return weight
}

func weighValue(value any) int {
	weight := valueWeight
	switch value := value.(type) {
	case string:
		weight += len(value)
	case map[string]any:
		for key, child := range value {
			weight += len(key) + weighValue(child)
		}
	case []any:
		for _, entry := range value {
			weight += weighValue(entry)
		}
	}
	return weight
}
