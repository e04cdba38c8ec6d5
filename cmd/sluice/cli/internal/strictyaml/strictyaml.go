// Package strictyaml reads a configuration file of Sluice's own, with errors that name the line. Start at [OnlyDocument].
package strictyaml

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// embeddedType matches the Go types in a decoding error's path of fields.
var embeddedType = regexp.MustCompile(`\.[A-Z]\w*`)

// OnlyDocument returns the one YAML document in content, which must be a map with a list of that name. It returns nil if there is none.
func OnlyDocument(content []byte, list string) (*yaml.Node, error) {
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
		return nil, nil
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a second document; put all %s in one list", documents[1].Line, list)
	case documents[0].Kind != yaml.MappingNode:
		return nil, fmt.Errorf(`line %d: it must be a map, with a list called %q`, documents[0].Line, list)
	}
	return documents[0], nil
}

// Decode reads document as Kubernetes would, and refuses unknown fields: a misspelt field would be ignored.
func Decode[T any](document *yaml.Node, into *T) error {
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
		field := strings.TrimPrefix(embeddedType.ReplaceAllString("."+mistyped.Field, ""), ".")
		return fmt.Errorf("line %d: %s cannot be of type %s", LineOf(document, strings.Split(field, ".")), field, mistyped.Value)
	}
	if field, ok := errors.AsType[strictjson.FieldError](errors.Join(unknown...)); ok {
		keys := strings.FieldsFunc(field.FieldPath(), func(r rune) bool { return strings.ContainsRune(".[]", r) })
		return fmt.Errorf("line %d: %w", LineOf(document, keys), field)
	}
	return err
}

// LineOf returns the line of the deepest node that exists on the path keys.
func LineOf(node *yaml.Node, keys []string) (line int) {
	for _, key := range keys {
		child, at := yamlpos.Child(node, key)
		node = child
		line = cmp.Or(at, line)
	}
	return line
}
