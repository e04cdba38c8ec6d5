package jsondoc

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// Op is the kind of a [Change].
type Op string

// The operations. They mean the same as in JSON Patch, except that Add also creates missing parent maps.
const (
	Add     Op = "add"
	Remove  Op = "remove"
	Replace Op = "replace"
	Move    Op = "move"
)

// Change is one field's difference. Changes apply in order.
type Change struct {
	Op Op `json:"op"`
	// Field is a JSON pointer.
	Field string `json:"field"`
	From  any    `json:"from,omitempty"`
	To    any    `json:"to,omitempty"`
	// Index is the place in its list that a moved entry came from.
	Index int `json:"index,omitempty"`
}

// Document decodes an object into the form that traces hold, with json.Number for numbers.
func Document(encoded []byte) (document map[string]any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err = decoder.Decode(&document)
	return document, err
}

// Diff returns the changes that turn one document into another. It lists a new map leaf by leaf, and
// tracks list entries that move, as they do in a strategic merge.
func Diff(before, after map[string]any) []Change {
	var changes differ
	changes.maps("", before, after)
	return changes
}

type differ []Change

func (d *differ) values(field string, before, after any) {
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			d.maps(field, before, after)
			return
		}
	case []any:
		if after, ok := after.([]any); ok {
			d.lists(field, before, after)
			return
		}
	}
	*d = append(*d, Change{Op: Replace, Field: field, From: before, To: after})
}

func (d *differ) maps(field string, before, after map[string]any) {
	var differing []string
	for key, value := range before {
		if other, kept := after[key]; !kept || !Equal(value, other) {
			differing = append(differing, key)
		}
	}
	for key := range after {
		if _, had := before[key]; !had {
			differing = append(differing, key)
		}
	}
	slices.Sort(differing)
	for _, key := range differing {
		from, had := before[key]
		switch to, has := after[key]; {
		case !has:
			*d = append(*d, Change{Op: Remove, Field: JoinPointer(field, key), From: from})
		case !had:
			d.added(JoinPointer(field, key), to)
		default:
			d.values(JoinPointer(field, key), from, to)
		}
	}
}

func (d *differ) added(field string, value any) {
	fields, _ := value.(map[string]any)
	if len(fields) == 0 {
		*d = append(*d, Change{Op: Add, Field: field, To: value})
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		d.added(JoinPointer(field, key), fields[key])
	}
}

func (d *differ) lists(field string, before, after []any) {
	entry := func(i int) string { return field + "/" + strconv.Itoa(i) }
	sources := Pair(before, after)
	// current has the index in before of each entry of the list as edited so far.
	current := slices.DeleteFunc(slices.Clone(sources), func(source int) bool { return source < 0 })
	slices.Sort(current)
	for i := range slices.Backward(before) {
		if _, kept := slices.BinarySearch(current, i); !kept {
			*d = append(*d, Change{Op: Remove, Field: entry(i), From: before[i]})
		}
	}
	for i, source := range sources {
		if source < 0 {
			*d = append(*d, Change{Op: Add, Field: entry(i), To: after[i]})
			current = slices.Insert(current, i, source)
			continue
		}
		if at := i + slices.Index(current[i:], source); at != i {
			*d = append(*d, Change{Op: Move, Field: entry(i), Index: at})
			current = slices.Insert(slices.Delete(current, at, at+1), i, source)
		}
		if !Equal(before[source], after[i]) {
			d.values(entry(i), before[source], after[i])
		}
	}
}

// Pair returns, for each entry of after, the index in before that it came from, or -1.
func Pair(before, after []any) []int {
	sources := slices.Repeat([]int{-1}, len(after))
	taken := make([]bool, len(before))
	match := func(inPlace bool, same func(a, b any) bool) {
		for i := range after {
			first := 0
			end := len(before)
			if inPlace {
				first = i
				end = min(i+1, end)
			}
			for j := first; j < end && sources[i] < 0; j++ {
				if !taken[j] && same(before[j], after[i]) {
					sources[i] = j
					taken[j] = true
				}
			}
		}
	}
	match(true, Equal)
	match(false, Equal)
	match(true, SameEntry)
	match(false, SameEntry)
	match(true, func(any, any) bool { return len(before) == len(after) })
	return sources
}

// SameEntry reports whether two list entries have the same value for one of Kubernetes' merge keys.
func SameEntry(a, b any) bool {
	left, _ := a.(map[string]any)
	right, _ := b.(map[string]any)
	for _, key := range []string{"mountPath", "devicePath", "containerPort", "port", "name", "ip", "key", "type", "topologyKey"} {
		if left[key] != nil && right[key] != nil {
			return Equal(left[key], right[key])
		}
	}
	return false
}

// Equal compares two values of documents.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case string, bool, json.Number, nil:
		return a == b
	case map[string]any:
		b, ok := b.(map[string]any)
		if !ok {
			return false
		}
		isShared := reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
		return isShared || maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	}
	return reflect.DeepEqual(a, b)
}
