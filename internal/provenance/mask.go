package provenance

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// masked returns the value of f, which stands at pointer, with secrets masked.
func (o *Object) masked(f *field, pointer string) any {
	isSecretData := f.fields == nil && o.holdsSecret(pointer)
	switch {
	case isSecretData || o.isTainted(f) || o.isSecretPatch(pointer, f.scalar):
		return redact.Mask
	case f.isLeaf():
		return f.value()
	}
	fields := map[string]any{}
	entries := []any(nil)
	for key, child := range f.children() {
		value := o.masked(child, jsondoc.JoinPointer(pointer, key))
		fields[o.maskedKey(pointer, key)] = value
		entries = append(entries, value)
	}
	if f.entries != nil {
		return entries
	}
	return fields
}

func (o *Object) maskedKey(pointer, key string) string {
	if o.isSecretKey(pointer, key) {
		return redact.Mask
	}
	return o.run.RedactNames(key)
}

// isSecretKey reports whether a key of the map at pointer is a Secret's data that has parsed as a key.
func (o *Object) isSecretKey(pointer, key string) bool {
	return o.holdsSecret(pointer) && slices.Contains(redact.SecretKeys(jsondoc.JoinPointer(pointer, key), nil), key)
}

// Redact masks the run's secrets, and the object's own data if it is a Secret, in text.
func (o *Object) Redact(message string) string {
	var secrets redact.Redactor
	o.fold().root.walk("", func(pointer string, f *field) {
		isSecret := f.secret || o.holdsSecret(pointer)
		if isSecret && f.isLeaf() {
			secrets.Add(show.Scalar(f.scalar))
		}
	})
	return o.run.RedactNames(o.run.Redact(secrets.Redact(message)))
}

// Redact masks the run's secret variables and values, and what it decrypted, in text.
func (r *Run) Redact(message string) string {
	return r.variablesMask.WithDecrypted(slices.Concat(r.decrypted, r.secretTexts())).Redact(message)
}
