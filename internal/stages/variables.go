package stages

// Mask stands in for a secret wherever one would be shown.
const Mask = "***"

// Variables are the values for postBuild substitution. They are resolved before
// the run starts, so that rendering needs no cluster.
type Variables struct {
	Values map[string]Variable `json:"values,omitempty"`
	// Unread names the ConfigMaps and Secrets that only a cluster has, as
	// Kind/name. While there is one, no variable counts as undefined.
	Unread []string `json:"unread,omitempty"`
	// Absent is Unread for optional references: defaults apply in spite of them.
	Absent []string `json:"absent,omitempty"`

	// rendered returns more for Redact to mask. It reads much, so it waits until there is an error to mask.
	rendered func() ([]string, error)
}

// Variable is one value, and where it came from.
type Variable struct {
	Value string `json:"value"`
	// From is the Kind/name of the object that gave it, or the flag or field.
	From   string `json:"from"`
	Secret bool   `json:"secret,omitempty"`
	// At is where the value was written, if that is known.
	At Position `json:"at,omitzero"`
	// Unknown marks a value that only a cluster or a key could give.
	Unknown bool `json:"unknown,omitempty"`
}
