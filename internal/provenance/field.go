package provenance

import (
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// field is a value of an object, with the steps that wrote it.
type field struct {
	scalar  any
	fields  map[string]*field // non-nil for a map
	entries []*field          // non-nil for a list
	// writes is never empty. For a map or list, later edits inside it do not count.
	writes []write
	// removed has the field that was removed under each key, until the key is set again.
	removed map[string]removal
	// secret marks a value that came from a secret variable, or was decrypted.
	secret bool
}

type removal struct {
	step int
	old  *field
}

// write is one step's setting of a field.
type write struct {
	step int
	// pointer is where the field stood at that step. List entries can move later.
	pointer string
	// from is the value that the write replaced.
	from any
}

func newField(value any, step int, pointer string) *field {
	f := &field{writes: []write{{step: step, pointer: pointer}}}
	switch value := value.(type) {
	case map[string]any:
		f.fields = make(map[string]*field, len(value))
		for key, child := range value {
			f.fields[key] = newField(child, step, jsondoc.JoinPointer(pointer, key))
		}
	case []any:
		f.entries = make([]*field, len(value))
		for i, entry := range value {
			f.entries[i] = newField(entry, step, pointer+"/"+strconv.Itoa(i))
		}
	default:
		f.scalar = value
	}
	return f
}

func (f *field) value() any {
	switch {
	case f.fields != nil:
		return f.document()
	case f.entries != nil:
		entries := make([]any, len(f.entries))
		for i, entry := range f.entries {
			entries[i] = entry.value()
		}
		return entries
	}
	return f.scalar
}

func (f *field) document() map[string]any {
	fields := make(map[string]any, len(f.fields))
	for key, child := range f.fields {
		fields[key] = child.value()
	}
	return fields
}

// child returns the field under key, or nil. A nil field has no children.
func (f *field) child(key string) *field {
	if f == nil {
		return nil
	}
	if i, err := strconv.Atoi(key); err == nil && 0 <= i && i < len(f.entries) {
		return f.entries[i]
	}
	return f.fields[key]
}

func (f *field) at(pointer string) *field {
	for _, key := range jsondoc.SplitPointer(pointer) {
		f = f.child(key)
	}
	return f
}

func (f *field) isLeaf() bool { return len(f.fields) == 0 && len(f.entries) == 0 }

// children yields a map's fields by sorted key, or a list's entries by index.
func (f *field) children() iter.Seq2[string, *field] {
	return func(yield func(string, *field) bool) {
		for _, key := range slices.Sorted(maps.Keys(f.fields)) {
			if !yield(key, f.fields[key]) {
				return
			}
		}
		for i, entry := range f.entries {
			if !yield(strconv.Itoa(i), entry) {
				return
			}
		}
	}
}

// walk visits f, which stands at pointer, and all below it.
func (f *field) walk(pointer string, visit func(pointer string, f *field)) {
	visit(pointer, f)
	for key, child := range f.children() {
		child.walk(jsondoc.JoinPointer(pointer, key), visit)
	}
}

// apply makes one recorded change. It returns the field that was removed or replaced, and the new field.
func (f *field) apply(change jsondoc.Change, step int) (old, added *field) {
	keys := jsondoc.SplitPointer(change.Field)
	parent := f
	pointer := ""
	for _, key := range keys[:len(keys)-1] {
		pointer = jsondoc.JoinPointer(pointer, key)
		if parent.child(key) == nil {
			parent.fields[key] = newField(map[string]any{}, step, pointer)
		}
		parent = parent.child(key)
	}
	key := keys[len(keys)-1]
	if change.Op == jsondoc.Remove || change.Op == jsondoc.Replace {
		old = parent.child(key)
	}
	if change.Op == jsondoc.Add || change.Op == jsondoc.Replace {
		added = newField(change.To, step, change.Field)
	}
	if change.Op == jsondoc.Replace {
		added.writes[0].from = change.From
		added.writes = append(slices.Clone(old.writes), added.writes...)
	}
	if parent.entries != nil {
		parent.applyToList(change, key, added)
	} else {
		parent.applyToMap(key, added, step)
	}
	return old, added
}

func (f *field) applyToMap(key string, added *field, step int) {
	if added != nil {
		f.fields[key] = added
		return
	}
	if f.removed == nil {
		f.removed = map[string]removal{}
	}
	f.removed[key] = removal{step: step, old: f.fields[key]}
	delete(f.fields, key)
}

func (f *field) applyToList(change jsondoc.Change, key string, added *field) {
	i, _ := strconv.Atoi(key) // jsondoc.Diff wrote the index
	switch change.Op {
	case jsondoc.Add:
		f.entries = slices.Insert(f.entries, i, added)
	case jsondoc.Replace:
		f.entries[i] = added
	case jsondoc.Remove:
		f.entries = slices.Delete(f.entries, i, i+1)
	case jsondoc.Move:
		moved := f.entries[change.Index]
		f.entries = slices.Insert(slices.Delete(f.entries, change.Index, change.Index+1), i, moved)
	}
}
