package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// ClusterSecrets is what is known of the secrets in the cluster, which the run that is
// compared with it need never have had.
type ClusterSecrets struct {
	// Runs are those whose objects may stand there.
	Runs []*Run
	// Variables are the values that Kustomizations there substitute.
	Variables []string
	// Values are those that charts there have from Secrets. A short one, such as 1, counts only as a whole field.
	Values []string
}

// RedactObjectName masks the name of an object in the cluster.
func (p ClusterSecrets) RedactObjectName(name string) string {
	for _, run := range p.Runs {
		name = run.RedactObjectName(name)
	}
	for _, value := range p.Values {
		if redact.Distinctive(value) {
			name = strings.ReplaceAll(name, value, redact.Mask)
		}
	}
	return name
}

// Redactor returns the redactor for an object and for its state in the cluster.
func (p ClusterSecrets) Redactor(o *Object, live map[string]any) Redactor {
	v := NewRedactor(o)
	v.variables = redact.New(p.Variables...)
	noteSecretPatches(newField(live, 0, ""), v.values)
	values := p.Values
	for _, run := range p.Runs {
		values = slices.Concat(values, run.secretTexts())
		for _, applied := range run.Find(o.Identity().String()) {
			v.noteValues(applied)
			v.applied = append(v.applied, applied)
		}
		v.variables.Add(run.variables.Secrets()...)
	}
	for _, value := range values {
		if redact.Distinctive(value) {
			v.variables.Add(value)
		} else if value != "" {
			v.short = append(v.short, value)
		}
	}
	return v
}
