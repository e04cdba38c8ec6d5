package drift

import (
	"bytes"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) // the server wrote it
	}
	return set
}

// applied returns the fields of an object that the last apply set and nobody has taken since.
func (k Kind) applied(object metav1.Object) *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, entry := range object.GetManagedFields() {
		if k.isApplier(entry) {
			all = all.Union(fieldsOf(entry))
		}
	}
	return all
}

// foreignFields returns the fields that other managers have set, but for the status.
func (k Kind) foreignFields(object metav1.Object) *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, entry := range object.GetManagedFields() {
		if !k.isApplier(entry) && entry.Subresource != "status" {
			all = all.Union(fieldsOf(entry))
		}
	}
	return all
}

// editor names who made an update: the manager that now has one of the fields,
// or else one whose entry the update changed. The server keeps no trace of a
// manager that only removed something, or deleted the object.
func (k Kind) editor(before, after metav1.Object, fields *fieldpath.Set) (manager string) {
	for _, entry := range after.GetManagedFields() {
		if k.isApplier(entry) || entry.Subresource == "status" {
			continue
		}
		if !fieldsOf(entry).Intersection(fields).Empty() {
			return entry.Manager
		}
		if !slices.ContainsFunc(before.GetManagedFields(), func(old metav1.ManagedFieldsEntry) bool {
			return old.Manager == entry.Manager && old.Time.Equal(entry.Time)
		}) {
			manager = entry.Manager
		}
	}
	return manager
}

// follow returns where path leads in an object and the value there, or "" if it has no such field.
func follow(object any, path fieldpath.Path) (pointer string, leaf any) {
	for _, element := range path {
		key := keyFor(object, element)
		var found bool
		object, found = jsondoc.Child(object, key)
		if !found {
			return "", nil
		}
		pointer = jsondoc.JoinPointer(pointer, key)
	}
	return pointer, object
}

func keyFor(holder any, element fieldpath.PathElement) string {
	entries, _ := holder.([]any)
	switch {
	case element.FieldName != nil:
		return *element.FieldName
	case element.Index != nil:
		return strconv.Itoa(*element.Index)
	}
	return strconv.Itoa(slices.IndexFunc(entries, func(entry any) bool {
		if element.Value != nil {
			return value.Equals(*element.Value, value.NewValueInterface(entry))
		}
		return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
			written, has := jsondoc.Child(entry, key.Name) // the server fills in defaults
			return has && !value.Equals(key.Value, value.NewValueInterface(written))
		})
	}))
}
