package stages

// Origins says where a Kustomization's fields were written, by JSON pointer. It is empty unless
// another run rendered the Kustomization.
type Origins map[string]Origin

// Origin is where a field of a Kustomization was written.
type Origin struct {
	At Position `json:"at"`
	// Text is the position of the first line of the field's text, if the field is a literal block.
	Text Position `json:"text,omitzero"`
	// Injected marks a field that a parent's patch added.
	Injected bool `json:"injected,omitempty"`
	// Secret marks a field that holds the value of a secret variable.
	Secret bool `json:"secret,omitempty"`
	// Secrets, in the origin of the whole Kustomization, are the secret values that its parent put in it.
	Secrets []string `json:"secrets,omitempty"`
	// Unresolved marks a patch whose target holds a variable that was left as written.
	Unresolved bool `json:"unresolved,omitempty"`
}

// SpecSource is what gave an object its present spec: a revision of its parent's source, or an edit in the cluster.
type SpecSource struct {
	// Revision is the one that the parent had rendered then.
	Revision string `json:"revision,omitempty"`
	// Commits is the digest of that revision's commit log.
	Commits string `json:"commits,omitempty"`
	// Edited names the fields that were edited in the cluster. Editor is the field manager, if it has left a trace.
	Edited []string `json:"edited,omitempty"`
	Editor string   `json:"editor,omitempty"`
}

// Origin returns where the field at pointer was written, or else the pointer itself.
func (s Spec) Origin(pointer string) Origin {
	if origin, ok := s.Origins[pointer]; ok {
		return origin
	}
	return Origin{At: Position{Field: pointer}}
}
