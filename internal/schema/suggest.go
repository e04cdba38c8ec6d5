package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// maxLevels is how far from an unknown key its right place is looked for.
const maxLevels = 4

// suggest says how to mend an unknown key of the innermost map. Meant is the key of that map which it stands for, if any.
func (w *walker) suggest(key string, fields map[string]any) (meant, fix string) {
	if strings.Contains(key, "\u00a0") {
		return "", "the line has a no-break space; type an ordinary space in its place"
	}
	here := w.above[len(w.above)-1]
	unused := slices.DeleteFunc(slices.Collect(maps.Keys(here.schema.Properties)), func(name string) bool { return fields[name] != nil })
	if meant = spelling.Nearest(key, unused); meant != "" {
		if here.schema.Properties[meant].Type == "array" && typeOf(fields[key]) != "array" {
			return meant, "write " + meant + ", as a list"
		}
		return meant, "write " + meant
	}
	switch place, found := w.placeOf(key, typeOf(fields[key])); {
	case !found:
		return "", "correct the key, or remove it"
	case place == "":
		return "", "move it to the top of the object"
	case strings.HasPrefix(place, here.pointer+"/"):
		first, _, _ := strings.Cut(strings.TrimPrefix(place, here.pointer+"/"), "/")
		return first, "indent it under " + jsondoc.FieldName(place)
	default:
		return "", "move it to " + jsondoc.FieldName(place)
	}
}

// placeOf returns the nearest map that has a field of that name and type. It searches outwards from the innermost map.
func (w *walker) placeOf(key, valueType string) (pointer string, found bool) {
	var nearby []level
	for distance := range maxLevels + 1 {
		if i := len(w.above) - 1 - distance; i >= 0 {
			nearby = append([]level{w.above[i]}, nearby...)
		}
		var further []level
		for _, candidate := range nearby {
			if field, has := candidate.schema.Properties[key]; has && (field.Type == valueType || field.Type == "") {
				return candidate.pointer, true
			}
			further = append(further, candidate.inner()...)
		}
		nearby = further
	}
	return "", false
}

// inner returns the maps in a map's fields. For a list of maps, it returns the first entry.
func (l level) inner() (levels []level) {
	for _, name := range slices.Sorted(maps.Keys(l.schema.Properties)) {
		field := l.schema.Properties[name]
		next := level{&field, jsondoc.JoinPointer(l.pointer, name)}
		if field.Items != nil && field.Items.Schema != nil {
			next = level{field.Items.Schema, next.pointer + "/0"}
		}
		if len(next.schema.Properties) > 0 && name != "status" {
			levels = append(levels, next)
		}
	}
	return levels
}
