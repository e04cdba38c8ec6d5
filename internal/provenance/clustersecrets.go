package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// ClusterSecrets is what is known of the secrets in a cluster. The run that is compared
// with the cluster may not have them.
type ClusterSecrets struct {
	// Runs are the recorded runs whose objects may be in the cluster.
	Runs []*Run
	// Variables are the values that the cluster's Kustomizations substitute from Secrets.
	Variables []string
	// Values are the values that the cluster's charts take from Secrets. A short value, such as 1, is masked only as a whole field.
	Values []string
	// Unknown says that the object may hold secrets that nothing else here tells.
	Unknown bool
}

// RedactObjectName masks the name of an object in the cluster.
func (s ClusterSecrets) RedactObjectName(name string) string {
	for _, run := range s.Runs {
		name = run.RedactObjectName(name)
	}
	for _, value := range s.Values {
		if redact.Distinctive(value) {
			name = strings.ReplaceAll(name, value, redact.Mask)
		}
	}
	return name
}

// Redactor returns the redactor for an object and for its state in the cluster.
func (s ClusterSecrets) Redactor(o *Object, live map[string]any) Redactor {
	redactor := NewRedactor(o)
	redactor.variables = redact.New(s.Variables...)
	noteSecretPatches(newField(live, 0, ""), redactor.values)
	redactor.hidesAllLive = s.Unknown
	values := s.Values
	for _, run := range s.Runs {
		values = slices.Concat(values, run.secretTexts())
		for _, applied := range run.Find(o.Identity().String()) {
			redactor.noteValues(applied)
			redactor.applied = append(redactor.applied, applied)
		}
		redactor.variables.Add(run.variables.Secrets()...)
	}
	for _, value := range values {
		if redact.Distinctive(value) {
			redactor.variables.Add(value)
		} else if value != "" {
			redactor.short = append(redactor.short, value)
		}
	}
	return redactor
}
