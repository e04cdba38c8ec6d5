package kustomize

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// inOrderOf puts the entries of patched's lists back in base's order, with new
// ones last. A strategic merge moves the entries that it names to the front,
// which in a running workload would reorder its containers.
func inOrderOf(base, patched map[string]any) map[string]any {
	ordered := maps.Clone(patched)
	for key, value := range patched {
		ordered[key] = reorder(base[key], value)
	}
	return ordered
}

func reorder(base, patched any) any {
	if fields, isMap := patched.(map[string]any); isMap {
		was, _ := base.(map[string]any)
		return inOrderOf(was, fields)
	}
	entries, _ := patched.([]any)
	was, _ := base.([]any)
	if len(entries) == 0 || !jsondoc.SameEntry(entries[0], entries[0]) {
		return patched // a list with no merge key is replaced whole, in the patch's order
	}
	type placed struct {
		entry any
		place int
	}
	all := make([]placed, len(entries))
	for i, origin := range jsondoc.Pair(was, entries) {
		all[i] = placed{entries[i], len(was) + i}
		if origin >= 0 {
			all[i] = placed{reorder(was[origin], entries[i]), origin}
		}
	}
	slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.place, b.place) })
	ordered := make([]any, len(all))
	for i := range all {
		ordered[i] = all[i].entry
	}
	return ordered
}
