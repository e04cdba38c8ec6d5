package findings

import (
	"encoding/json"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
)

// Edit sets fields of a patch's list entry, such as target.name or recursive,
// or with the prefix "patch." of the patch's own document. "" removes a field.
type Edit map[string]string

// MarshalJSON writes each value as the field takes it, and null for a removal.
func (e Edit) MarshalJSON() ([]byte, error) {
	typed := make(map[string]json.RawMessage, len(e))
	for field, value := range e {
		switch {
		case value == "":
			typed[field] = json.RawMessage("null")
		case field == "recursive" || field == "charts" || field == "optional" || field == "live":
			typed[field] = json.RawMessage(value)
		default:
			typed[field] = json.RawMessage(show.JSON(value))
		}
	}
	return json.Marshal(typed)
}
