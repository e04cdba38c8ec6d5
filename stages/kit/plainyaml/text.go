package plainyaml

import (
	"bytes"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// Encoder prints objects exactly as sigs.k8s.io/yaml does. It writes the simple fields itself, and leaves
// each other field to the library. Its zero value is ready for use.
type Encoder struct {
	text []byte
	// quoted has the library's text for the strings that look the same at any position.
	quoted map[string]string
}

// Encode returns the text of object, which is valid until the next call.
func (e *Encoder) Encode(object map[string]any) ([]byte, error) {
	e.text = e.text[:0]
	if !e.mapping(object, 0, "") {
		return yaml.Marshal(object)
	}
	return e.text, nil
}

// mapping writes a block of fields at depth. The first line starts with lead in place of the indentation.
func (e *Encoder) mapping(fields map[string]any, depth int, lead string) (ok bool) {
	keys, ok := sortedKeys(fields)
	if !ok || len(keys) == 0 {
		return false
	}
	for _, key := range keys {
		e.write(lead)
		start := len(e.text)
		if !e.field(key, fields[key], depth) {
			e.text = e.text[:start]
			if !e.fieldByLibrary(key, fields[key], depth) {
				return false
			}
		}
		lead = indentation(depth)
	}
	return true
}

func (e *Encoder) field(key string, value any, depth int) (ok bool) {
	if text, ok := e.scalar(value); ok {
		e.write(key, ": ", text, "\n")
		return true
	}
	e.write(key, ":\n")
	switch value := value.(type) {
	case map[string]any:
		return e.mapping(value, depth+1, indentation(depth+1))
	case []any:
		return e.sequence(value, depth)
	}
	return false
}

func (e *Encoder) sequence(entries []any, depth int) (ok bool) {
	dash := indentation(depth) + "- "
	for _, entry := range entries {
		if text, ok := e.scalar(entry); ok {
			e.write(dash, text, "\n")
		} else if fields, _ := entry.(map[string]any); !e.mapping(fields, depth+1, dash) {
			return false
		}
	}
	return len(entries) > 0
}

// scalar returns the text of a value that takes one line at any position.
func (e *Encoder) scalar(value any) (text string, ok bool) {
	switch value := value.(type) {
	case string:
		if IsWord(value) {
			return value, true
		}
		return e.quote(value)
	case int64:
		return strconv.FormatInt(value, 10), true
	case bool:
		return strconv.FormatBool(value), true
	case map[string]any:
		return "{}", value != nil && len(value) == 0
	case []any:
		return "[]", value != nil && len(value) == 0
	}
	return "null", value == nil
}

// quote asks the library once for each string. It refuses a string with a space, at which the library may fold a line.
func (e *Encoder) quote(value string) (text string, ok bool) {
	if text, known := e.quoted[value]; known {
		return text, true
	}
	if !Printable(value) || strings.Contains(value, " ") {
		return "", false
	}
	entry, err := yaml.Marshal([]string{value})
	if err != nil {
		return "", false
	}
	if e.quoted == nil {
		e.quoted = map[string]string{}
	}
	e.quoted[value] = string(entry[len("- ") : len(entry)-len("\n")])
	return e.quoted[value], true
}

// fieldByLibrary has the library print the field at the same depth, so that it folds and indents the same.
func (e *Encoder) fieldByLibrary(key string, value any, depth int) (ok bool) {
	nested := map[string]any{key: value}
	for range depth {
		nested = map[string]any{"k": nested}
	}
	text, err := yaml.Marshal(nested)
	if err != nil {
		return false
	}
	lines := bytes.SplitN(text, []byte("\n"), depth+1)
	e.text = append(e.text, lines[depth][len(indentation(depth)):]...)
	return true
}

func (e *Encoder) write(parts ...string) {
	for _, part := range parts {
		e.text = append(e.text, part...)
	}
}

func indentation(depth int) string { return strings.Repeat("  ", depth) }
