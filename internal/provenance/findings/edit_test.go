package findings_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// applyEdit does to the patch listed at a position what a tool would that reads a finding's edits.
func applyEdit(t *testing.T, tree treegen.Tree, at stages.Position, edit findings.Edit) treegen.Tree {
	t.Helper()
	documents, err := yamlpos.Documents(tree[at.File])
	require.NoError(t, err)
	entry := entryAt(documents, strings.Split(tree[at.File], "\n"), at.Line)
	require.NotNil(t, entry, "no list entry at %s", at)
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(marshal(t, edit), &fields))
	for field, value := range fields {
		if inner, inPatch := strings.CutPrefix(field, "patch."); inPatch {
			text, _ := yamlpos.Child(entry, "patch")
			document := yaml.MustParse(text.Value)
			set(t, document, inner, value)
			text.Value = document.MustString()
		} else {
			set(t, yaml.NewRNode(entry), field, value)
		}
	}
	edited := maps.Clone(tree)
	edited[at.File] = ""
	for _, document := range documents {
		edited[at.File] += "---\n" + yaml.NewRNode(document).MustString()
	}
	return edited
}

func entryAt(nodes []*yaml.Node, lines []string, line int) *yaml.Node {
	for _, node := range nodes {
		for _, entry := range node.Content {
			if node.Kind == yaml.SequenceNode && yamlpos.EntryLine(lines, entry.Line) == line {
				return entry
			}
		}
		if found := entryAt(node.Content, lines, line); found != nil {
			return found
		}
	}
	return nil
}

func set(t *testing.T, node *yaml.RNode, field string, value json.RawMessage) {
	t.Helper()
	keys := strings.Split(field, ".")
	key := keys[len(keys)-1]
	var change yaml.Filter = yaml.SetField(key, yaml.MustParse(string(value)))
	if string(value) == "null" {
		change = yaml.Clear(key)
	}
	require.NoError(t, node.PipeE(yaml.LookupCreate(yaml.MappingNode, keys[:len(keys)-1]...), change))
}
