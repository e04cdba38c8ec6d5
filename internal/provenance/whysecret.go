package provenance

import (
	"slices"

	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/stages"
)

// WhySecret says why the run's record holds secrets, or returns "" if it has none
// that Sluice knows as such. What the run loaded and later dropped counts too.
func (r *Run) WhySecret() string {
	if len(r.decrypted) > len(r.Spec.Origins[""].Secrets) || slices.ContainsFunc(r.allObjects, (*Object).wasEncrypted) {
		return "it has a SOPS document"
	}
	for _, variable := range r.variables.Values {
		if variable.Secret {
			return "it has a variable from a Secret"
		}
	}
	if r.hasSecretValues() {
		return "its chart has values from a Secret"
	}
	for _, origin := range r.Spec.Origins {
		if origin.Secret || len(origin.Secrets) > 0 {
			return "its spec has a secret from a parent"
		}
	}
	for _, o := range r.allObjects {
		if o.holdsSecret("/data") {
			return "it has a Secret"
		}
		if len(o.secretPatches()) > 0 {
			return "it hands on a patch of a Secret"
		}
	}
	if r.patchesSecrets() {
		return "it has a patch of a Secret"
	}
	return ""
}

// hasSecretValues checks the spec too, since a run that failed has no trace of its values.
func (r *Run) hasSecretValues() bool {
	if r.Spec.Release == nil {
		return false
	}
	fromSecret := func(reference meta.ValuesReference) bool { return reference.Kind == "Secret" }
	return len(r.secretTexts()) > 0 || r.answers.Setting.Preserved != nil || slices.ContainsFunc(r.Spec.Release.Spec.ValuesFrom, fromSecret)
}

func (o *Object) wasEncrypted() bool { return o.fold().root.at("/sops/mac") != nil }

// patchesSecrets also counts a patch that matched nothing, or never ran.
func (r *Run) patchesSecrets() bool {
	for _, patch := range r.Spec.Kustomization.Patches {
		if patchesSecret(patch.Patch.Patch, kindOf(patch.Target)) {
			return true
		}
	}
	return slices.ContainsFunc(r.steps, func(step stages.Step) bool {
		if step.Patch == nil {
			return false
		}
		return step.Decrypted || patchesSecret(step.Patch.Text, kindOf(step.Patch.Target))
	})
}

func kindOf(target *kustomize.Selector) string {
	if target == nil {
		return ""
	}
	return target.Kind
}
