package stages

// ValuesSlot is an input of a HelmRelease's run that has spec.valuesFrom. They are
// read before the run starts, so that rendering needs no cluster.
const ValuesSlot Slot[[]ValuesText] = "values"

// ValuesText is what one entry of spec.valuesFrom found. An optional entry that found nothing has none.
type ValuesText struct {
	// Index is the entry's place in spec.valuesFrom.
	Index  int    `json:"index"`
	Text   string `json:"text"`
	Secret bool   `json:"secret,omitempty"`
	// At is where the key was written, if that is known.
	At Origin `json:"at,omitzero"`
}
