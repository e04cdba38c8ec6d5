// Package undone works out which edit a write to the cluster has undone. Start at [Compare].
package undone

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// These bound the record of one object.
const (
	maxChanges = 20
	maxValue   = 1024
)

// Compare returns how an object differs after a write by the field manager applier. It keeps no value of a Secret.
func Compare(before, after *unstructured.Unstructured, applier string) stages.UndoneEdit {
	changes := jsondoc.Diff(content(before), content(after))
	edit := stages.UndoneEdit{Changes: changes[:min(len(changes), maxChanges)]}
	for i, change := range edit.Changes {
		isSecret := after.GetKind() == "Secret"
		edit.Changes[i].From = recorded(change.From, isSecret)
		edit.Changes[i].To = recorded(change.To, isSecret)
	}
	if others := slices.DeleteFunc(ChangedManagers(before, after), func(name string) bool { return name == applier }); len(others) > 0 {
		edit.Manager = others[0]
	}
	return edit
}

// content leaves out what the API server and controllers write, and kubectl's copy of the whole object.
func content(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	delete(fields, "status")
	metadata := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{}}}
	annotations := object.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	if len(annotations) > 0 {
		metadata.SetAnnotations(annotations)
	}
	metadata.SetLabels(object.GetLabels())
	fields["metadata"] = metadata.Object["metadata"]
	return fields
}

// recorded masks a long value as well, since a part of it could hold a part of a secret.
func recorded(value any, isSecret bool) any {
	encoded, _ := json.Marshal(value) // it was decoded from JSON
	if mustHide := isSecret || len(encoded) > maxValue; mustHide && value != nil {
		return redact.Mask
	}
	return value
}

// ChangedManagers returns the field managers that have gained or lost fields. An apply that only brings new values has none.
func ChangedManagers(before, after *unstructured.Unstructured) (names []string) {
	was := fieldsByManager(before)
	is := fieldsByManager(after)
	for name := range was {
		if was[name] != is[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// HasOtherManagers reports whether anyone but applier has written more than the object's status.
func HasOtherManagers(object *unstructured.Unstructured, applier string) bool {
	managers := fieldsByManager(object)
	delete(managers, applier)
	return len(managers) > 0
}

func fieldsByManager(object *unstructured.Unstructured) map[string]string {
	fields := map[string]string{}
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource != "status" {
			fields[entry.Manager] += entry.FieldsV1.String()
		}
	}
	return fields
}
