package provenance

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// RedactNames masks, in a name or a message, the secret variables that the run put
// where messages quote them: in an object's metadata, or in a key. It also masks
// a Secret's data that has parsed as a key.
func (r *Run) RedactNames(message string) string { return r.NameRedactor().Redact(message) }

// NameRedactor returns the redactor behind [Run.RedactNames], which does not keep the record in memory.
func (r *Run) NameRedactor() redact.Redactor {
	if r.secretNames == nil {
		r.secretNames = new(redact.New().With(slices.DeleteFunc(slices.Clone(r.Spec.Origins[""].Secrets), func(value string) bool { return !redact.Distinctive(value) })))
		for _, step := range r.steps {
			for i := 0; step.Kind == stages.StepSubstitution && i < len(step.Effects); i++ {
				r.noteSecretNames(step.Effects[i].Changes)
			}
		}
		r.secretNames = new(r.secretNames.With(r.namesFromSecretValues()).With(r.earlierNameSecrets))
		r.noteNamesFromPlugins()
		r.noteSecretKeys()
		r.noteWrittenNames()
	}
	return *r.secretNames
}

// noteWrittenNames adds the names that a step has decrypted, copied from a Secret, or made from a part of a secret variable.
func (r *Run) noteWrittenNames() {
	for i := range r.steps {
		step := &r.steps[i]
		for _, effect := range step.Effects {
			for _, change := range effect.Changes {
				if isNameField(change.Field) && r.writesSecretName(step, change) {
					r.secretNames.Add(secretsInName(show.Scalar(change.To), r.secretCandidates())...)
				}
			}
		}
	}
}

func (r *Run) writesSecretName(step *stages.Step, change jsondoc.Change) bool {
	if step.Kind != stages.StepSubstitution {
		return step.Kind == stages.StepDecryption || step.Decrypted || r.carriesSecret(step, change)
	}
	return slices.ContainsFunc(VariablesIn(change.From), func(name string) bool {
		variable := r.variables.Values[name]
		return variable.Secret && !strings.Contains(show.Scalar(change.To), variable.Value)
	})
}

func isNameField(pointer string) bool {
	return pointer == "/metadata/name" || pointer == "/metadata/namespace"
}

// secretsInName returns the secrets that can be recognized in a name that was made from one, or else the whole name.
func secretsInName(name string, secrets []string) []string {
	found := slices.DeleteFunc(secrets, func(secret string) bool { return !redact.Distinctive(secret) || !strings.Contains(name, secret) })
	if len(found) == 0 && redact.Distinctive(name) {
		return []string{name}
	}
	return found
}

func (r *Run) noteSecretKeys() {
	var keys []string
	for _, o := range r.allObjects {
		for i := 0; o.holdsSecret("/data") && i < len(o.events); i++ {
			keys = append(keys, redact.SecretKeys("", o.events[i].Created)...)
			for _, change := range o.events[i].Changes {
				keys = append(keys, redact.SecretKeys(change.Field, change.To)...)
			}
		}
	}
	r.secretNames = new(r.secretNames.WithDecrypted(keys))
}

// RedactObjectName masks the name of an object that the run may not render. A name that fits
// one of the run's masked names is masked too, since it may hold an earlier value of the same secret.
func (r *Run) RedactObjectName(name string) string {
	if r.maskedNames == nil {
		r.maskedNames = map[string]*regexp.Regexp{}
		for _, o := range r.rendered {
			if shown := o.Name(); strings.Contains(shown, redact.Mask) {
				r.maskedNames[shown] = redact.Pattern(shown)
			}
		}
	}
	for _, shown := range slices.Sorted(maps.Keys(r.maskedNames)) {
		if r.maskedNames[shown].MatchString(name) {
			return shown
		}
	}
	return r.RedactNames(name)
}

func (r *Run) noteSecretNames(changes []jsondoc.Change) {
	for _, change := range changes {
		names := VariablesIn(change.Field)
		if strings.HasPrefix(change.Field, "/metadata/") {
			names = append(names, VariablesIn(change.From)...)
		}
		for _, name := range names {
			if variable := r.variables.Values[name]; variable.Secret {
				r.secretNames.Add(variable.Value)
			}
		}
	}
}

// RedactFinding is [Run.RedactNames] that also masks decrypted values, for the text of a finding.
func (r *Run) RedactFinding(text string) string { return r.decryptedMask.Redact(r.RedactNames(text)) }

// namesFromSecretValues returns the secret values that occur in an object's name or namespace, where
// messages quote them, and the keys that were made from a secret value.
func (r *Run) namesFromSecretValues() (texts []string) {
	for _, o := range r.allObjects {
		for _, use := range o.events[0].Values {
			if keys := jsondoc.SplitPointer(use.Field); use.Key {
				texts = append(texts, keys[len(keys)-1])
			}
			if use.Secret && isNameField(use.Field) {
				name, _ := jsondoc.ValueAt(o.events[0].Created, use.Field)
				texts = append(texts, secretsInName(show.Scalar(name), r.secretTexts())...)
			}
		}
	}
	return texts
}
