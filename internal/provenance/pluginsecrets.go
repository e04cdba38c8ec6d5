package provenance

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// knownSecrets is the secrets that a run's plug-ins could read. The record does
// not say where a plug-in took a value from, so here a value is masked for what it looks like.
type knownSecrets struct {
	whole map[string]bool
	// distinctive are the secrets that are also recognized within other text.
	distinctive []string
	redactor    redact.Redactor
	// clear caches the texts that hold no secret, since a plug-in often writes one text in every object.
	clear map[string]bool
}

func (k *knownSecrets) add(values ...string) {
	for _, value := range values {
		if value == "" || k.whole[value] {
			continue
		}
		k.whole[value] = true
		if redact.Distinctive(value) {
			k.distinctive = append(k.distinctive, value)
			k.clear = map[string]bool{}
			k.redactor.Add(value)
		}
	}
}

func (k *knownSecrets) in(value string) bool {
	if k.whole[value] || !redact.Distinctive(value) || k.clear[value] {
		return k.whole[value]
	}
	k.clear[value] = k.redactor.Redact(value) == value
	return !k.clear[value]
}

func leavesOf(value any) (leaves []string) {
	newField(value, 0, "").walk("", func(_ string, f *field) { leaves = append(leaves, show.Scalar(f.scalar)) })
	return leaves
}

func (r *Run) secretsOfPlugins() *knownSecrets {
	if r.pluginSecrets != nil {
		return r.pluginSecrets
	}
	known := &knownSecrets{whole: map[string]bool{}, clear: map[string]bool{}}
	r.pluginSecrets = known
	known.add(slices.DeleteFunc(r.secretCandidates(), func(value string) bool { return !redact.Distinctive(value) && slices.Contains(r.decrypted, value) })...)
	readsSecrets := slices.ContainsFunc(r.Spec.Plugins, func(plugin stages.Plugin) bool { return plugin.Secrets })
	for i := range r.steps {
		step := &r.steps[i]
		// A plug-in knows the data of a Secret that it has written itself.
		readable := readsSecrets || step.Kind == stages.StepPlugin
		for _, effect := range step.Effects {
			if readable {
				known.add(redact.SecretData(effect.Created)...)
			}
			for _, change := range effect.Changes {
				switch inSecret := r.allObjects[effect.Object].holdsSecret(change.Field); {
				case inSecret && readable:
					known.add(redact.SecretData(map[string]any{"kind": "Secret", "data": change.To})...)
				case !inSecret && r.writesSecret(step, change, known):
					known.add(leavesOf(change.To)...)
				}
			}
		}
	}
	return known
}

// writesSecret also counts a value that a plug-in, or a step that derives, puts in a secret's place.
func (r *Run) writesSecret(step *stages.Step, change jsondoc.Change, known *knownSecrets) bool {
	if step.Kind == stages.StepDecryption || step.Decrypted || r.revealsSecret(step, change) {
		return true
	}
	derives := step.Kind == stages.StepPlugin || IsDerivation(step)
	return derives && change.Op == jsondoc.Replace && known.in(show.Scalar(change.From))
}

// maskForPlugin marks the secrets in a value that step has read or written, if that is a plug-in.
func (r *Run) maskForPlugin(step int, value *field) {
	if r.steps[step].Kind != stages.StepPlugin {
		return
	}
	known := r.secretsOfPlugins()
	value.walk("", func(_ string, f *field) { f.secret = f.secret || known.in(show.Scalar(f.scalar)) })
}

// noteNamesFromPlugins adds the secrets that a plug-in was the first to put in a name or a key.
func (r *Run) noteNamesFromPlugins() {
	var before, after strings.Builder
	for i := 0; len(r.Spec.Plugins) > 0 && i < len(r.allObjects); i++ {
		o := r.allObjects[i]
		for _, identity := range o.Timeline() {
			if r.steps[identity.Since].Kind == stages.StepPlugin {
				after.WriteString(identity.String() + "\n")
			} else {
				before.WriteString(identity.String() + "\n")
			}
		}
		for _, e := range o.events {
			if r.steps[e.step].Kind == stages.StepPlugin {
				after.WriteString(keysWrittenBy(e.Effect))
			}
		}
	}
	if after.Len() == 0 {
		return
	}
	for _, value := range r.secretsOfPlugins().distinctive {
		if strings.Contains(after.String(), value) && !strings.Contains(before.String(), value) {
			r.secretNames.Add(value)
		}
	}
}

func keysWrittenBy(effect *stages.Effect) string {
	var keys strings.Builder
	note := func(pointer string, _ *field) {
		keys.WriteString(strings.Join(jsondoc.SplitPointer(pointer), "\n") + "\n")
	}
	newField(effect.Created, 0, "").walk("", note)
	for _, change := range effect.Changes {
		newField(change.To, 0, "").walk(change.Field, note)
	}
	return keys.String()
}
