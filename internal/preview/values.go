package preview

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// findValues reads spec.valuesFrom from the catalog. Values that only the cluster has are left out, with a note.
func (w *walk) findValues(n *node, known catalog) {
	references := n.inputs.spec.Release.Spec.ValuesFrom
	keyOf := func(kind, name string) objectKey { return objectKey{n.key.Cluster, kind, n.key.Namespace, name} }
	texts, unresolved := resolve.Values(references, func(kind, name string) (map[string]stages.Variable, bool, error) {
		data, found := w.readVariables(n, known, keyOf(kind, name))
		if !found {
			n.lacks = append(n.lacks, kind)
		}
		return data, found, nil
	})
	for i, text := range texts {
		reference := references[text.Index]
		if object := known.data(keyOf(reference.Kind, reference.Name)); object != nil {
			texts[i].At = object.TextOrigin(n.inputs.source.name, dataPointer(object, reference.GetValuesKey()), text.Text)
		}
	}
	n.inputs.values = texts
	n.lacksValues = false
	for _, entry := range unresolved {
		reference := references[entry.Index]
		object := keyOf(reference.Kind, reference.Name)
		data, _ := w.readVariables(n, known, object)
		n.reportValues(entry, object, reference.GetValuesKey(), slices.Sorted(maps.Keys(data)))
	}
}

// reportValues notes an entry of spec.valuesFrom that a cluster could resolve, and fails the node for any other.
func (n *node) reportValues(entry resolve.Unresolved, object objectKey, key string, keys []string) {
	pointer := fmt.Sprintf("/spec/valuesFrom/%d", entry.Index)
	switch {
	case errors.Is(entry.Err, resolve.ErrUnknownValue):
		n.lacksValues = true
		n.note(stages.ValuesUnknown, pointer, "%s of %s is encrypted or no base64, so %s is rendered without it; --age-key-file decrypts", key, object, n.label())
	case errors.Is(entry.Err, resolve.ErrNoObject):
		n.lacksValues = true
		n.note(stages.ValuesUnknown, pointer, "the tree does not render %s, so %s is rendered without it", object, n.label())
	case errors.Is(entry.Err, resolve.ErrNoKey) && len(keys) > 0:
		n.problem = cmp.Or(n.problem, n.errorAt(pointer, fmt.Errorf("%s has no key %s; set valuesKey to one of %s", object, key, strings.Join(keys, ", "))))
	case errors.Is(entry.Err, resolve.ErrNoKey):
		n.problem = cmp.Or(n.problem, n.errorAt(pointer, fmt.Errorf("%s has no key %s", object, key)))
	default:
		n.problem = cmp.Or(n.problem, n.errorAt(pointer, fmt.Errorf("%s of %s: %w", key, object, entry.Err)))
	}
}

// dataPointer returns the JSON pointer to a key of a ConfigMap or Secret.
func dataPointer(object *provenance.Object, key string) string {
	pointer := jsondoc.JoinPointer("/stringData", key)
	if _, found := jsondoc.ValueAt(object.Final.Object, pointer); found {
		return pointer
	}
	return jsondoc.JoinPointer("/data", key)
}
