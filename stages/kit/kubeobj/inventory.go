package kubeobj

import (
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
)

// Inventory returns the entries for objects, in the form that Flux writes.
func (o Objects) Inventory() []kustomizev1.ResourceRef {
	entries := make([]kustomizev1.ResourceRef, len(o))
	for i, rendered := range o {
		entries[i] = kustomizev1.ResourceRef{ID: object.UnstructuredToObjMetadata(rendered).String(), Version: rendered.GroupVersionKind().Version}
	}
	return entries
}

// MergeInventories returns the union of inventories. For a duplicate, the first entry wins.
func MergeInventories(inventories ...[]kustomizev1.ResourceRef) []kustomizev1.ResourceRef {
	united := []kustomizev1.ResourceRef{}
	seen := map[string]bool{}
	for _, entry := range slices.Concat(inventories...) {
		if !seen[entry.ID] {
			seen[entry.ID] = true
			united = append(united, entry)
		}
	}
	return united
}

// InventoryNames returns the [ObjectName] of each entry.
func InventoryNames(inventory []kustomizev1.ResourceRef) []string {
	names := make([]string, len(inventory))
	for i, entry := range inventory {
		names[i] = entry.ID
		if id, err := object.ParseObjMetadata(entry.ID); err == nil {
			names[i] = NameOfID(id)
		}
	}
	return names
}

// NameOfID returns the [ObjectName] of an inventory id.
func NameOfID(id object.ObjMetadata) string {
	return ObjectName(id.GroupKind.Kind, id.Namespace, id.Name)
}
