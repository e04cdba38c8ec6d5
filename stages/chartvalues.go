package stages

// ValuesText is the text that one entry of spec.valuesFrom refers to. A missing optional entry has none.
type ValuesText struct {
	// Index is the entry's place in spec.valuesFrom.
	Index  int    `json:"index"`
	Text   string `json:"text"`
	Secret bool   `json:"secret,omitempty"`
	// At is where the key was written, if that is known.
	At Origin `json:"at,omitzero"`
}

// Value is one value that a HelmRelease sets over its chart's defaults, with the last layer that set it.
type Value struct {
	// Path is a JSON pointer into the values.
	Path  string `json:"path"`
	Value any    `json:"value"`
	// Layer is, for example, valuesFiles, "spec.valuesFrom[0] (Secret/db)" or spec.values.
	Layer  string   `json:"layer"`
	At     Position `json:"at,omitzero"`
	Secret bool     `json:"secret,omitempty"`
}

// ValueUse says that a field of a template's object depends on a layer of values.
type ValueUse struct {
	Field string `json:"field"`
	// Layer is empty for a secret that came in another way, such as by lookup.
	Layer string `json:"layer,omitempty"`
	// Paths are the layer's values that appear in the field. It is empty if the field is derived from
	// them, as a checksum is.
	Paths  []string `json:"paths,omitempty"`
	Secret bool     `json:"secret,omitempty"`
	// Key says that the field's key, and not its value, was made from a secret.
	Key bool `json:"key,omitempty"`
}
