package kustomize

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// inOrderOf restores base's order in the lists of patched, with new entries last. A strategic merge
// moves the entries that it names to the front, which would reorder the containers of a running
// workload.
func inOrderOf(base, patched map[string]any) map[string]any {
	ordered := maps.Clone(patched)
	for key, value := range patched {
		ordered[key] = reorder(base[key], value)
	}
	return ordered
}

func reorder(base, patched any) any {
	if fields, isMap := patched.(map[string]any); isMap {
		original, _ := base.(map[string]any)
		return inOrderOf(original, fields)
	}
	entries, _ := patched.([]any)
	original, _ := base.([]any)
	if len(entries) == 0 || !jsondoc.SameEntry(entries[0], entries[0]) {
		return patched // a list with no merge key is replaced whole, in the patch's order
	}
	type placed struct {
		entry any
		place int
	}
	all := make([]placed, len(entries))
	for i, origin := range jsondoc.Pair(original, entries) {
		all[i] = placed{entries[i], len(original) + i}
		if origin >= 0 {
			all[i] = placed{reorder(original[origin], entries[i]), origin}
		}
	}
	slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.place, b.place) })
	ordered := make([]any, len(all))
	for i := range all {
		ordered[i] = all[i].entry
	}
	return ordered
}
