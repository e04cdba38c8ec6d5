package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// Present is what is known of the secrets in the cluster, which the run that is
// compared with it need never have had.
type Present struct {
	// Runs are those whose objects may stand there.
	Runs []*Run
	// Secrets are the values that Kustomizations there substitute.
	Secrets []string
	// Values are those that charts there have from Secrets. A short one, such as 1, counts only as a whole field.
	Values []string
}

// ShownName masks the name of an object in the cluster.
func (p Present) ShownName(name string) string {
	for _, run := range p.Runs {
		name = run.ShownName(name)
	}
	for _, value := range p.Values {
		if redact.Distinctive(value) {
			name = strings.ReplaceAll(name, value, redact.Mask)
		}
	}
	return name
}

// inCluster returns the veil for o and its live state.
func (p Present) inCluster(o *Object, live map[string]any) veil {
	v := newVeil(o)
	v.variables = redact.New(p.Secrets...)
	noteSecretPatches(newField(live, 0, ""), v.values)
	values := p.Values
	for _, run := range p.Runs {
		values = slices.Concat(values, run.secretTexts())
		for _, applied := range run.Find(o.last().String()) {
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

// hidesLive reports whether a value that only the cluster has may be a secret.
func (v veil) hidesLive(value any, pointer string) bool {
	return v.variables.Redact(text(value)) != text(value) || slices.Contains(v.short, text(value)) || slices.ContainsFunc(v.applied, func(o *Object) bool {
		f := o.fold().root.at(pointer)
		return f != nil && (f.secret || o.holdsDecrypted(f))
	})
}

// redactLiveKey masks a key that only the cluster has.
func (v veil) redactLiveKey(key string) string {
	for _, o := range v.applied {
		key = o.run.redact(key)
	}
	for _, secret := range v.variables.Secrets() {
		if redact.Distinctive(secret) {
			key = strings.ReplaceAll(key, secret, redact.Mask)
		}
	}
	return key
}
