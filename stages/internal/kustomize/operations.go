package kustomize

import (
	"encoding/json"
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// operation is as much of a JSON 6902 operation as a message needs.
type operation struct {
	Op   string `json:"op"`
	Path string `json:"path"`
}

// operations returns the operations of a JSON 6902 patch, or nil if text is none.
func operations(text string) []json.RawMessage {
	var list []json.RawMessage
	if json.Unmarshal([]byte(text), &list) == nil { // not all JSON is YAML
		return list
	}
	if strings.Contains(text, "*") { // an alias needs one
		if documents, _ := yamlpos.Documents(text); yamlpos.CheckExpansion(documents, MaxAliasNodes) != nil {
			return nil
		}
	}
	if yaml.Unmarshal([]byte(text), &list) != nil {
		return nil
	}
	return list
}

// decodeOperations reads a JSON 6902 patch as kustomize does: one that starts like JSON must be JSON.
func decodeOperations(text string) (_ jsonpatch.Patch, err error) {
	encoded := []byte(text)
	if !strings.HasPrefix(text, "[") {
		if encoded, err = yaml.YAMLToJSON(encoded); err != nil {
			return nil, err
		}
	}
	return jsonpatch.DecodePatch(encoded)
}

// applyOperations runs a JSON 6902 patch, and names the operation that fails.
func applyOperations(transformer resmap.Transformer, text string, objects []*object) error {
	for _, o := range objects {
		name, untouched := o.String(), o.res.DeepCopy()
		if err := guarded(func() error { return transformTogether(transformer, o) }); err != nil {
			return fmt.Errorf("%s (%s): %w", name, o.file, failingOperation(untouched, text, err))
		}
	}
	return nil
}

func failingOperation(res *resource.Resource, text string, cause error) error {
	res.StorePreviousId() // as the transformer does, so that metadata.annotations exists
	for i, encoded := range operations(text) {
		before := plain(res.YNode())
		if guarded(func() error { return res.ApplyFilter(patchjson6902.Filter{Patch: "[" + string(encoded) + "]"}) }) == nil {
			continue
		}
		var failed operation
		_ = json.Unmarshal(encoded, &failed) // a malformed one is named by its number
		return fmt.Errorf("operation %d (%s %s) fails: %w", i+1, failed.Op, failed.Path, whyNot(failed, before, cause))
	}
	return cause
}

// whyNot names the part of an operation's path that the object lacks.
func whyNot(failed operation, value any, cause error) error {
	keys, reached := jsondoc.SplitPointer(failed.Path), ""
	if failed.Op != "remove" && failed.Op != "replace" && len(keys) > 0 {
		keys = keys[:len(keys)-1]
	}
	for _, key := range keys {
		reached = jsondoc.JoinPointer(reached, key)
		var found bool
		if value, found = jsondoc.Child(value, key); !found || value == nil && reached != failed.Path {
			return fmt.Errorf("the object has no %s", reached)
		}
	}
	return cause
}
