package provenance

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

var copyOperation = regexp.MustCompile(`op"?:\s*["']?(copy|move)`)

// copiesSecret reports whether a step has copied a secret of the build, or a part of one.
func (r *Run) copiesSecret(step *stages.Step, change jsondoc.Change) bool {
	patchCopies := step.Patch != nil && copyOperation.MatchString(step.Patch.Text)
	if !patchCopies && step.Kind != stages.StepReplacements && step.Kind != stages.StepVars {
		return false
	}
	if written := show.JSON(change.To); r.dataOfSecrets().Redact(written) != written {
		return true
	}
	return step.Kind == stages.StepReplacements && r.addsPartOfSecret(change) && r.maySplitValues(step)
}

// addsPartOfSecret reports whether a change brings a word that is also in a secret.
func (r *Run) addsPartOfSecret(change jsondoc.Change) bool {
	wordsOf := func(value any) []string {
		return strings.FieldsFunc(show.Scalar(value), func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	}
	before := wordsOf(change.From)
	secrets := strings.Join(slices.Concat(r.dataOfSecrets().Secrets(), r.decrypted), " ")
	return slices.ContainsFunc(wordsOf(change.To), func(word string) bool {
		return strings.Contains(secrets, word) && !slices.Contains(before, word)
	})
}

// maySplitValues is false only if the kustomization of a step, and its files of replacements, are known to have no delimiter.
func (r *Run) maySplitValues(step *stages.Step) bool {
	file := step.At.Path()
	documents := r.Nodes(file)
	if len(documents) == 0 {
		return true
	}
	entries, _ := yamlpos.Child(documents[0], "replacements")
	if entries == nil {
		return true
	}
	for _, entry := range entries.Content {
		if name := yamlpos.Text(entry, "path"); name != "" {
			own := r.Nodes(path.Join(path.Dir(file), name))
			if len(own) == 0 || yamlpos.KeyLine(own, "delimiter") > 0 {
				return true
			}
		}
	}
	return yamlpos.KeyLine(documents, "delimiter") > 0
}

func (r *Run) dataOfSecrets() *redact.Redactor {
	if r.secretData != nil {
		return r.secretData
	}
	r.secretData = &redact.Redactor{}
	for _, o := range r.allObjects {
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
