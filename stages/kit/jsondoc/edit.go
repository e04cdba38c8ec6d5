package jsondoc

import (
	"maps"
	"slices"
)

// Edit is an object before and after a change.
type Edit struct {
	Before map[string]any `json:"before"`
	After  map[string]any `json:"after"`
}

// Undo reverts the edit in an object that others may have changed since. A field that no longer has
// the edit's value is left alone.
func (e Edit) Undo(object map[string]any) map[string]any {
	return undoMap(object, e.Before, e.After)
}

// Redo makes the edit in an object that others may have changed since.
func (e Edit) Redo(object map[string]any) map[string]any {
	return undoMap(object, e.After, e.Before)
}

// Holds reports whether object still has all of the edit.
func (e Edit) Holds(object map[string]any) bool { return holds(object, e.Before, e.After) }

func undo(now, before, after any) any {
	if Equal(now, after) {
		return before
	}
	if now, before, after, all := allOf[map[string]any](now, before, after); all {
		return undoMap(now, before, after)
	}
	if now, before, after, all := allOf[[]any](now, before, after); all {
		return undoList(now, before, after)
	}
	return now
}

func allOf[T any](a, b, c any) (x, y, z T, all bool) {
	x, isX := a.(T)
	y, isY := b.(T)
	z, isZ := c.(T)
	return x, y, z, isX && isY && isZ
}

func undoMap(now, before, after map[string]any) map[string]any {
	result := maps.Clone(now)
	for key, oldValue := range before {
		current, present := now[key]
		switch newValue, kept := after[key]; {
		case !kept && !present:
			result[key] = oldValue
		case !kept: // another writer has recreated the field, perhaps without its old content
			result[key] = undo(current, oldValue, emptyLike(oldValue))
		case present:
			result[key] = undo(current, oldValue, newValue)
		}
	}
	for key, added := range after {
		if _, had := before[key]; had {
			continue
		}
		switch current := now[key]; {
		case Equal(current, added):
			delete(result, key)
		case current != nil: // another writer has added to the field, or replaced it
			result[key] = undo(current, emptyLike(added), added)
		}
	}
	return result
}

func emptyLike(value any) any {
	if _, isList := value.([]any); isList {
		return []any{}
	}
	return map[string]any{}
}

func undoList(now, before, after []any) []any {
	result := slices.Clone(now)
	origins := Pair(before, after)
	places := Pair(now, after)
	var added []int
	for i, place := range places {
		switch {
		case place < 0 || !isSameOrEqual(now[place], after[i]):
		case origins[i] < 0:
			added = append(added, place)
		default:
			result[place] = undo(now[place], before[origins[i]], after[i])
		}
	}
	if len(added) == 0 && slices.Contains(origins, -1) {
		return result // another writer has replaced what took the place of the removed entries
	}
	slices.Sort(added)
	for _, place := range slices.Backward(added) {
		result = slices.Delete(result, place, place+1)
	}
	for i, oldValue := range before {
		if !slices.Contains(origins, i) && !slices.ContainsFunc(result, func(entry any) bool { return isSameOrEqual(entry, oldValue) }) {
			result = slices.Insert(result, min(i, len(result)), oldValue)
		}
	}
	return result
}

func isSameOrEqual(a, b any) bool { return Equal(a, b) || SameEntry(a, b) }

func holds(now, before, after any) bool {
	if Equal(before, after) || Equal(now, after) {
		return true
	}
	if before == nil {
		before = emptyLike(after)
	}
	if now, before, after, all := allOf[map[string]any](now, before, after); all {
		keys := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
		return !slices.ContainsFunc(keys, func(key string) bool {
			return !holds(now[key], before[key], after[key])
		})
	}
	entries, oldValue, newValue, all := allOf[[]any](now, before, after)
	return all && holdsInList(entries, oldValue, newValue)
}

func holdsInList(now, before, after []any) bool {
	origins := Pair(before, after)
	places := Pair(now, after)
	for i, entry := range after {
		var oldValue, current any
		if origins[i] >= 0 {
			oldValue = before[origins[i]]
		}
		if places[i] >= 0 {
			hasMergeKey := SameEntry(entry, entry)
			if !hasMergeKey || isSameOrEqual(now[places[i]], entry) {
				current = now[places[i]]
			}
		}
		if !holds(current, oldValue, entry) {
			return false
		}
	}
	for i, oldValue := range before {
		if !slices.Contains(origins, i) && slices.ContainsFunc(now, func(entry any) bool { return isSameOrEqual(entry, oldValue) }) {
			return false
		}
	}
	return true
}
