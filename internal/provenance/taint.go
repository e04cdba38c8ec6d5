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

// A value is masked for where it came from, not for what it looks like: a
// Secret whose user name is "grafana" must not hide every object of that name.

// inheritSecrecy marks the inline variables that a parent filled from a secret.
func (r *Run) inheritSecrecy() {
	for name, variable := range r.variables.Values {
		if r.Spec.Origins[jsondoc.JoinPointer("/spec/postBuild/substitute", name)].Secret {
			variable.Secret = true
			r.variables.Values[name] = variable
		}
	}
	r.variablesMask = redact.New(r.variables.Secrets()...)
}

// IsSecret reports whether the field at pointer holds a secret, anywhere in it.
func (o *Object) IsSecret(pointer string) (secret bool) {
	if f := o.fold().root.at(pointer); f != nil {
		f.walk(pointer, func(_ string, inner *field) { secret = secret || inner.secret })
	}
	return secret || o.holdsSecret(pointer)
}

var copyOperation = regexp.MustCompile(`op"?:\s*["']?(copy|move)`)

// carriesSecret reports whether a step wrote a value that came to it as a secret:
// in a patch's text, or from the data of a Secret in the build.
func (r *Run) carriesSecret(step *stages.Step, change jsondoc.Change) bool {
	if step.Patch != nil && step.Patch.Secret {
		return change.To != nil
	}
	copies := step.Kind == stages.StepReplacements || step.Kind == stages.StepVars || step.Patch != nil && copyOperation.MatchString(step.Patch.Text)
	return copies && r.dataOfSecrets().Redact(show.JSON(change.To)) != show.JSON(change.To)
}

func (r *Run) dataOfSecrets() *redact.Redactor {
	if r.secretData != nil {
		return r.secretData
	}
	r.secretData = &redact.Redactor{}
	for _, o := range r.known {
		note := func(pointer string, value any) {
			newField(value, 0, pointer).walk(pointer, func(inner string, f *field) {
				if isSecretField(inner) {
					r.secretData.Add(show.Scalar(f.scalar))
				}
			})
		}
		for i := 0; o.holdsSecret("/data") && i < len(o.events); i++ {
			note("", o.events[i].Created)
			for _, change := range o.events[i].Changes {
				note(change.Field, change.To)
			}
		}
	}
	return r.secretData
}

// RedactNames masks, in a name or a message, the secret variables that the run put
// where messages quote them: in an object's metadata, or in a key. It also masks
// a Secret's data that has parsed as a key.
func (r *Run) RedactNames(message string) string {
	if r.secretNames == nil {
		r.secretNames = new(redact.New().With(slices.DeleteFunc(slices.Clone(r.Spec.Origins[""].Secrets), func(value string) bool { return !redact.Distinctive(value) })))
		for _, step := range r.steps {
			for i := 0; step.Kind == stages.StepSubstitution && i < len(step.Effects); i++ {
				r.noteSecretNames(step.Effects[i].Changes)
			}
		}
		r.secretNames = new(r.secretNames.With(r.namesFromSecretValues()))
		r.noteNamesFromPlugins()
		r.noteSecretKeys()
	}
	return r.secretNames.Redact(message)
}

func (r *Run) noteSecretKeys() {
	var keys []string
	for _, o := range r.known {
		for i := 0; o.holdsSecret("/data") && i < len(o.events); i++ {
			keys = append(keys, redact.SecretKeys("", o.events[i].Created)...)
			for _, change := range o.events[i].Changes {
				keys = append(keys, redact.SecretKeys(change.Field, change.To)...)
			}
		}
	}
	r.secretNames = new(r.secretNames.WithDecrypted(keys))
}

// RedactObjectName masks the name of an object that the run need not render. One that
// fits a masked name of the run's may be from another value of the same secret.
func (r *Run) RedactObjectName(name string) string {
	if r.maskedNames == nil {
		r.maskedNames = map[string]*regexp.Regexp{}
		for _, o := range r.final {
			if shown := o.Name(); strings.Contains(shown, redact.Mask) {
				r.maskedNames[shown] = regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(shown), regexp.QuoteMeta(redact.Mask), ".*") + "$")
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
