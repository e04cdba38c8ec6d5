package kustomize

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// operation has the fields of a JSON 6902 operation that an error message needs.
type operation struct {
	Op   string `json:"op"`
	Path string `json:"path"`
}

// operations returns the operations of a JSON 6902 patch, or nil if text is not such a patch.
func operations(text string) []json.RawMessage {
	var list []json.RawMessage
	if err := json.Unmarshal([]byte(text), &list); err == nil { // not all JSON is YAML
		return list
	}
	if yamlpos.Check(text) != nil {
		return nil
	}
	if err := yaml.Unmarshal([]byte(text), &list); err != nil {
		return nil
	}
	return list
}

// decodeOperations parses a JSON 6902 patch as kustomize does: a patch that starts like JSON must be JSON.
func decodeOperations(text string) (_ jsonpatch.Patch, err error) {
	encoded := []byte(text)
	if !strings.HasPrefix(text, "[") {
		encoded, err = yaml.YAMLToJSON(encoded)
		if err != nil {
			return nil, err
		}
	}
	return jsonpatch.DecodePatch(encoded)
}

// maxCopied bounds what the copy operations of one patch add to one object. Each can double it.
const maxCopied = 4 << 20

var limitCopies = sync.OnceFunc(func() { jsonpatch.AccumulatedCopySizeLimit = maxCopied })

// applyOperations runs a JSON 6902 patch, and names the operation that fails.
func applyOperations(transformer resmap.Transformer, text string, objects []*object) error {
	limitCopies()
	for _, o := range objects {
		name := o.String()
		untouched := o.res.DeepCopy()
		if err := catchPanic(func() error { return transformTogether(transformer, o) }); err != nil {
			return fmt.Errorf("%s (%s): %w", name, o.file, failingOperation(untouched, text, err))
		}
	}
	return nil
}

func failingOperation(res *resource.Resource, text string, cause error) error {
	if _, tooLarge := errors.AsType[*jsonpatch.AccumulatedCopySizeError](cause); tooLarge {
		return fmt.Errorf("the copy operations of a patch may add %d MiB to an object at most", maxCopied>>20)
	}
	res.StorePreviousId() // as the transformer does, so that metadata.annotations exists
	for i, encoded := range operations(text) {
		before := plain(res.YNode())
		single := patchjson6902.Filter{Patch: "[" + string(encoded) + "]"}
		if err := catchPanic(func() error { return res.ApplyFilter(single) }); err == nil {
			continue
		}
		var failed operation
		_ = json.Unmarshal(encoded, &failed) // a malformed operation is named by its number alone
		return fmt.Errorf("operation %d (%s %s) fails: %w", i+1, failed.Op, failed.Path, explainMissingPath(failed, before, cause))
	}
	return cause
}

// explainMissingPath names the part of an operation's path that the object lacks.
func explainMissingPath(failed operation, value any, cause error) error {
	keys := jsondoc.SplitPointer(failed.Path)
	reached := ""
	if failed.Op != "remove" && failed.Op != "replace" && len(keys) > 0 {
		keys = keys[:len(keys)-1]
	}
	for _, key := range keys {
		reached = jsondoc.JoinPointer(reached, key)
		var found bool
		value, found = jsondoc.Child(value, key)
		isNullParent := value == nil && reached != failed.Path
		if !found || isNullParent {
			return fmt.Errorf("the object has no %s", reached)
		}
	}
	return cause
}
