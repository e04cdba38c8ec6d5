package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// revealsSecret reports whether a change puts a secret variable's value in a field.
func (r *Run) revealsSecret(step *stages.Step, change jsondoc.Change) bool {
	if r.carriesSecret(step, change) {
		return true
	}
	live := step.Patch != nil && step.Patch.Live
	if step.Kind != stages.StepSubstitution && !live {
		return false
	}
	if change.Op == jsondoc.Add || live { // there is no earlier text, with the variable in it, to go by
		return r.variablesMask.Redact(show.JSON(change.To)) != show.JSON(change.To)
	}
	return slices.ContainsFunc(VariablesIn(change.From), func(name string) bool { return r.variables.Values[name].Secret })
}

// markDecrypted marks as secret what a step has decrypted, or has worked out from such a value.
func (f *fold) markDecrypted(step *stages.Step, old, added *field) {
	derived := old != nil && old.secret && IsDerivation(step)
	if step.Kind != stages.StepDecryption && !step.Decrypted && !derived {
		return
	}
	added.walk("", func(_ string, below *field) {
		if below.isLeaf() {
			below.secret, f.decrypted[show.JSON(below.value())] = true, true
		}
	})
}

// holdsDecrypted reports whether a leaf has a decrypted value. It goes by the
// value, since a change's earlier side has no marks, and a replacement copies values.
func (o *Object) holdsDecrypted(leaf *field) bool {
	if len(o.run.decrypted)+len(o.events[0].Values) == 0 || !leaf.isLeaf() {
		return false
	}
	scalar := show.Scalar(leaf.value())
	return o.fold().decrypted[show.JSON(leaf.value())] ||
		slices.ContainsFunc(o.run.decrypted, func(value string) bool { return redact.Distinctive(value) && strings.Contains(scalar, value) })
}

// holdsSecret reports whether the field at pointer is a Secret's data.
func (o *Object) holdsSecret(pointer string) bool {
	return slices.ContainsFunc(o.Timeline(), func(i Identity) bool { return i.ID.Kind == "Secret" }) && isSecretField(pointer)
}

// isSecretField reports whether pointer leads to the data of a Secret.
func isSecretField(pointer string) bool {
	return pointer == "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration" ||
		strings.HasPrefix(pointer+"/", "/data/") || strings.HasPrefix(pointer+"/", "/stringData/")
}

// shown returns the value of f, which stands at pointer, with secrets masked.
func (o *Object) shown(f *field, pointer string) any {
	switch {
	case f.secret || f.fields == nil && o.holdsSecret(pointer) || o.isSecretPatch(pointer, f.scalar) || o.holdsDecrypted(f):
		return redact.Mask
	case f.isLeaf():
		return f.value()
	}
	fields, entries := map[string]any{}, []any(nil)
	for key, child := range f.children() {
		value := o.shown(child, jsondoc.JoinPointer(pointer, key))
		fields[o.run.RedactNames(key)], entries = value, append(entries, value)
	}
	if f.entries != nil {
		return entries
	}
	return fields
}

// Redact masks the run's secrets, and the object's own data if it is a Secret, in text.
func (o *Object) Redact(message string) string {
	var secrets redact.Redactor
	o.fold().root.walk("", func(pointer string, f *field) {
		if f.isLeaf() && (f.secret || o.holdsSecret(pointer)) {
			secrets.Add(show.Scalar(f.scalar))
		}
	})
	return o.run.RedactNames(o.run.Redact(secrets.Redact(message)))
}

// Redact masks the run's secret variables and values, and what it decrypted, in text.
func (r *Run) Redact(message string) string {
	return r.variablesMask.WithDecrypted(slices.Concat(r.decrypted, r.secretTexts())).Redact(message)
}

// RedactFinding is [Run.redact] that also masks decrypted values, for the text of a finding.
func (r *Run) RedactFinding(text string) string { return r.decryptedMask.Redact(r.RedactNames(text)) }
