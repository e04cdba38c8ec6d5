package kustomize

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4" // the one that kustomize uses
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/kio/kioutil"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/plainyaml"
)

// Kustomize prints and parses a patch several times to configure its transformer, and each object
// twice for a JSON patch. This file skips those round trips where they change nothing.
// BenchmarkShortcuts measures the gain.

// survivesYAML reports whether JSON is sure to be unchanged by a round trip through YAML.
func survivesYAML(encoded []byte) bool {
	return plainyaml.Printable(string(encoded)) && !bytes.Contains(encoded, []byte(`\u`))
}

// encode returns an object as kustomize's JSON. It also returns the decoded document if that was a
// by-product, and else nil.
func encode(res *resource.Resource) (encoded []byte, document map[string]any, err error) {
	document, ok := plainyaml.Document(res.YNode())
	if !ok {
		encoded, err = res.MarshalJSON()
		return encoded, nil, err
	}
	encoded, err = json.Marshal(document)
	return encoded, document, err
}

// shortcut returns a faster transformer for the objects that a patch has selected. It returns nil if
// kustomize's transformer is needed.
func (q patchRequest) shortcut(use *stages.PatchUse, documents []*resource.Resource) resmap.Transformer {
	target, _ := json.Marshal(q.Target) // it has only strings
	if q.kind != patchTransformer || !survivesYAML(target) || !plainyaml.Printable(strings.ReplaceAll(use.Text, "\n", "")) {
		return nil
	}
	if use.Type == stages.StrategicMerge {
		if q.Target == nil && q.Options == nil && len(documents) == 1 {
			return eachResource(func(res *resource.Resource) error { return res.ApplySmPatch(documents[0]) })
		}
		return nil
	}
	text := use.Text
	if q.Path == "" {
		text = strings.TrimSpace(text)
	}
	patch, err := decodeOperations(text)
	if err != nil || len(patch) == 0 {
		return nil
	}
	return eachResource(func(res *resource.Resource) error { return applyJSONPatch(res, patch) })
}

// eachResource adapts a function to [resmap.Transformer].
type eachResource func(*resource.Resource) error

func (f eachResource) Transform(m resmap.ResMap) error {
	for _, res := range m.Resources() {
		if err := f(res); err != nil {
			return err
		}
	}
	return nil
}

// applyJSONPatch keeps kustomize's internal annotations, even if the patch removes them.
func applyJSONPatch(res *resource.Resource, patch jsonpatch.Patch) error {
	res.StorePreviousId()
	internal := kioutil.GetInternalAnnotations(&res.RNode)
	if node, ok := setFields(res.YNode(), patch); ok {
		res.RNode = *yaml.NewRNode(node)
	} else if err := patchAsJSON(res, patch); err != nil {
		return err
	}
	annotations := res.GetAnnotations()
	maps.Copy(annotations, internal)
	_ = setAnnotations(res, annotations) // kustomize ignores this error too, and malformed metadata fails later
	return nil
}

// setFields returns the patched object, if each operation adds or replaces a field of a map that exists.
func setFields(object *yaml.Node, patch jsonpatch.Patch) (_ *yaml.Node, ok bool) {
	document, ok := plainyaml.Document(object)
	if !ok {
		return nil, false
	}
	for _, operation := range patch {
		path, _ := operation.Path() // after an error, it is no pointer
		value, err := operation.ValueInterface()
		sets := operation.Kind() == "add" || operation.Kind() == "replace"
		if err != nil || !sets || !strings.HasPrefix(path, "/") {
			return nil, false
		}
		last := strings.LastIndex(path, "/")
		parent, _ := jsondoc.ValueAt(document, path[:last])
		fields, isMap := parent.(map[string]any)
		if !isMap {
			return nil, false
		}
		fields[jsondoc.SplitPointer(path[last:])[0]] = value
	}
	return plainyaml.Node(document)
}

func patchAsJSON(res *resource.Resource, patch jsonpatch.Patch) error {
	encoded, _, err := encode(res)
	if err == nil {
		encoded, err = patch.Apply(encoded)
	}
	if err != nil {
		return err
	}
	return decodeInto(res, encoded)
}

// setAnnotations is kyaml's SetAnnotations, which parses each value to see whether it needs quotes. A word
// needs none, so it is filled in afterwards.
func setAnnotations(res *resource.Resource, annotations map[string]string) error {
	withoutWords := maps.Clone(annotations)
	for key, value := range annotations {
		if plainyaml.IsWord(value) {
			withoutWords[key] = ""
		}
	}
	if err := res.SetAnnotations(withoutWords); err != nil || len(annotations) == 0 {
		return err
	}
	written, err := res.Pipe(yaml.Lookup(yaml.MetadataField, yaml.AnnotationsField))
	if err != nil {
		return err
	}
	return written.VisitFields(func(field *yaml.MapNode) error {
		if value := annotations[field.Key.YNode().Value]; plainyaml.IsWord(value) {
			field.Value.YNode().Value = value
		}
		return nil
	})
}

func decodeInto(res *resource.Resource, encoded []byte) error {
	var document map[string]any
	if err := json.Unmarshal(encoded, &document); err == nil && len(document) > 0 {
		if node, ok := plainyaml.Node(document); ok {
			res.RNode = *yaml.NewRNode(node)
			return nil
		}
	}
	return res.UnmarshalJSON(encoded)
}
