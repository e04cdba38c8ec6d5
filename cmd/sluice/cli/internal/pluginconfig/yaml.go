package pluginconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// onlyDocument returns the one YAML document in content, which must be a map.
func onlyDocument(content []byte) (*yaml.Node, error) {
	text, err := filetree.Text(content)
	if err != nil {
		return nil, err
	}
	documents, err := yamlpos.Documents(text)
	if err != nil {
		return nil, err
	}
	documents = slices.DeleteFunc(documents, func(document *yaml.Node) bool { return document.Tag == "!!null" })
	switch {
	case len(documents) == 0:
		return nil, errors.New(`it is empty; "plugins: []" says that there are none`)
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a second document; put all plug-ins in one list", documents[1].Line)
	case documents[0].Kind != yaml.MappingNode:
		return nil, fmt.Errorf(`line %d: it must be a map, with a list called "plugins"`, documents[0].Line)
	}
	return documents[0], nil
}

// decodeStrictly reads document as Kubernetes would, and refuses unknown fields: a misspelt field would turn a policy off.
func decodeStrictly[T any](document *yaml.Node, into *T) error {
	if err := document.Decode(new(any)); err != nil { // reports a duplicate key, with its line
		return err
	}
	text, err := yaml.Marshal(document)
	if err == nil {
		text, err = sigsyaml.YAMLToJSON(text)
	}
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be of type %s", mistyped.Field, mistyped.Value)
	}
	if field, ok := errors.AsType[strictjson.FieldError](errors.Join(unknown...)); ok {
		keys := strings.FieldsFunc(field.FieldPath(), func(r rune) bool { return strings.ContainsRune(".[]", r) })
		return fmt.Errorf("line %d: %w", lineOf(document, keys), field)
	}
	return err
}

// lineOf returns the line of the deepest node that exists on the path keys.
func lineOf(node *yaml.Node, keys []string) (line int) {
	for _, key := range keys {
		child, at := yamlpos.Child(node, key)
		node = child
		line = cmp.Or(at, line)
	}
	return line
}
