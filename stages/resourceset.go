package stages

// ResourceSet is what the run of a Flux Operator ResourceSet renders. Only a preview has such runs.
type ResourceSet struct {
	// Inputs has the values for each pass through the templates.
	Inputs []map[string]any `json:"inputs"`
	// Resources and Template are spec.resources and spec.resourcesTemplate.
	Resources []map[string]any `json:"resources,omitempty"`
	Template  string           `json:"template,omitempty"`

	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}
