package jsondoc

import (
	"strconv"
	"strings"

	"github.com/go-openapi/jsonpointer"
)

// SplitPointer returns the unescaped keys of a JSON pointer.
func SplitPointer(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = jsonpointer.Unescape(key)
	}
	return keys
}

// JoinPointer returns the pointer to key below parent.
func JoinPointer(parent, key string) string {
	return parent + "/" + jsonpointer.Escape(key)
}

// FieldName writes a JSON pointer as Kubernetes' messages do: spec.patches[0].
func FieldName(pointer string) string {
	var name strings.Builder
	for i, key := range SplitPointer(pointer) {
		switch _, err := strconv.Atoi(key); {
		case err == nil || strings.ContainsAny(key, "./"):
			name.WriteString("[" + key + "]")
		case i > 0:
			name.WriteString("." + key)
		default:
			name.WriteString(key)
		}
	}
	return name.String()
}

// Child returns the value under one key of a pointer, in a map or a list.
func Child(value any, key string) (child any, found bool) {
	switch value := value.(type) {
	case map[string]any:
		child, found = value[key]
	case []any:
		if i, err := strconv.Atoi(key); err == nil && 0 <= i && i < len(value) {
			return value[i], true
		}
	}
	return child, found
}

// ValueAt returns the part of value at a pointer.
func ValueAt(value any, pointer string) (_ any, found bool) {
	for _, key := range SplitPointer(pointer) {
		value, found = Child(value, key)
		if !found {
			return nil, false
		}
	}
	return value, true
}
