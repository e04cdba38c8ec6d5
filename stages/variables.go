package stages

// Variables are the values for postBuild substitution. They are resolved before
// the run starts, so that rendering needs no cluster.
type Variables struct {
	Values map[string]Variable `json:"values,omitempty"`
	// Unread names the ConfigMaps and Secrets that only a cluster has, as Kind/name. If there is any, no
	// variable counts as undefined.
	Unread []string `json:"unread,omitempty"`
	// Absent is like Unread, for optional references. Defaults still apply.
	Absent []string `json:"absent,omitempty"`
}

// Secrets returns the values of the secret variables.
func (v Variables) Secrets() (secrets []string) {
	for _, variable := range v.Values {
		if variable.Secret {
			secrets = append(secrets, variable.Value)
		}
	}
	return secrets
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
