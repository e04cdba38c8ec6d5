package schema

import (
	"strconv"

	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// entry is a map in a list, with its JSON pointer.
type entry struct {
	pointer string
	fields  map[string]any
}

func textAt(fields map[string]any, pointer string) string {
	value, _ := jsondoc.ValueAt(fields, pointer)
	text, _ := value.(string)
	return text
}

func fieldsAt(fields map[string]any, pointer string) map[string]any {
	value, _ := jsondoc.ValueAt(fields, pointer)
	found, _ := value.(map[string]any)
	return found
}

func entriesAt(fields map[string]any, pointer string) (entries []entry) {
	value, _ := jsondoc.ValueAt(fields, pointer)
	list, _ := value.([]any)
	for i, item := range list {
		if fields, isMap := item.(map[string]any); isMap {
			entries = append(entries, entry{pointer + "/" + strconv.Itoa(i), fields})
		}
	}
	return entries
}
