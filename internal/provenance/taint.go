package provenance

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// inheritSecrecy marks the inline variables that a parent filled from a secret.
func (r *Run) inheritSecrecy() {
	for name, variable := range r.variables.Values {
		if r.Spec.Origins[inlineVariable(name)].Secret {
			variable.Secret = true
			r.variables.Values[name] = variable
		}
	}
	r.variablesMask = redact.New(r.variables.Secrets()...)
}

// SecretAround returns the outermost field above a JSON pointer that is secret as a whole, with its keys.
func (o *Object) SecretAround(pointer string) (outer string, found bool) {
	f := o.fold().root
	keys := jsondoc.SplitPointer(pointer)
	for i := 0; i+1 < len(keys) && f.child(keys[i]) != nil; i++ {
		f = f.child(keys[i])
		outer = jsondoc.JoinPointer(outer, keys[i])
		if o.isTainted(f) {
			return outer, true
		}
	}
	return "", false
}

// IsSecret reports whether the field at pointer holds a secret, anywhere in it.
func (o *Object) IsSecret(pointer string) (secret bool) {
	if f := o.fold().root.at(pointer); f != nil {
		f.walk(pointer, func(_ string, inner *field) { secret = secret || inner.secret })
	}
	return secret || o.holdsSecret(pointer)
}

// carriesSecret reports whether a step wrote a value that came to it as a secret:
// in a patch's text, or from the data of a Secret in the build.
func (r *Run) carriesSecret(step *stages.Step, change jsondoc.Change) bool {
	if step.Patch != nil && step.Patch.Secret {
		return change.To != nil
	}
	return r.copiesSecret(step, change)
}

// revealsSecret reports whether a change puts a secret variable's value in a field.
func (r *Run) revealsSecret(step *stages.Step, change jsondoc.Change) bool {
	if r.carriesSecret(step, change) {
		return true
	}
	live := step.Patch != nil && step.Patch.Live
	if step.Kind != stages.StepSubstitution && !live {
		return false
	}
	if change.Op == jsondoc.Add || live { // no earlier text names the variable
		return r.variablesMask.Redact(show.JSON(change.To)) != show.JSON(change.To)
	}
	return slices.ContainsFunc(VariablesIn(change.From), func(name string) bool { return r.variables.Values[name].Secret })
}

// markDecrypted marks as secret what a step has decrypted, or has derived from such a value.
func (f *fold) markDecrypted(step *stages.Step, old, added *field) {
	usesOld := IsDerivation(step) || mayKeepPart(step)
	derived := old != nil && old.secret && usesOld
	if step.Kind != stages.StepDecryption && !step.Decrypted && !derived {
		return
	}
	f.markSecret(added)
}

// markSecret also notes the values, so that they stay masked when a later step replaces them.
func (f *fold) markSecret(added *field) {
	added.walk("", func(_ string, below *field) {
		if below.isLeaf() {
			below.secret = true
			f.decrypted[show.JSON(below.value())] = true
		}
	})
}

// isTainted reports whether a field's value came from a secret variable or was decrypted.
func (o *Object) isTainted(f *field) bool { return f.secret || o.holdsDecrypted(f) }

// holdsDecrypted reports whether a leaf has a decrypted value. It compares the
// value, since a change's earlier side has no marks, and a replacement copies values.
func (o *Object) holdsDecrypted(leaf *field) bool {
	if len(o.run.decrypted)+len(o.fold().decrypted) == 0 || !leaf.isLeaf() {
		return false
	}
	scalar := show.Scalar(leaf.value())
	return o.fold().decrypted[show.JSON(leaf.value())] ||
		slices.ContainsFunc(o.run.decrypted, func(value string) bool { return redact.Distinctive(value) && strings.Contains(scalar, value) })
}

// holdsSecret reports whether the field at pointer is a Secret's data, or what a ResourceSet makes that from.
func (o *Object) holdsSecret(pointer string) bool {
	if o.FirstIdentity().ID.Kind == kubeobj.ResourceSetKind {
		return o.makesSecretData(pointer)
	}
	return slices.ContainsFunc(o.Timeline(), func(i Identity) bool { return i.ID.Kind == "Secret" }) && isSecretField(pointer)
}

// isSecretField reports whether pointer leads to the data of a Secret.
func isSecretField(pointer string) bool {
	return pointer == "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration" ||
		dataField.MatchString(pointer)
}

// dataField also matches the usual misspellings, since the value is no less secret.
var dataField = regexp.MustCompile(`(?i)^/(string[-_]?)?datas?(/|$)`)
