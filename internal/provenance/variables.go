package provenance

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

var variableUse = regexp.MustCompile(`\$\{#?([_a-zA-Z][_a-zA-Z0-9]*)`)

// VariablesIn names the variables that a value refers to.
func VariablesIn(value any) []string {
	var names []string
	for _, match := range variableUse.FindAllStringSubmatch(show.JSON(value), -1) {
		if !slices.Contains(names, match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}

// Variables returns the run's variables, unmasked.
func (r *Run) Variables() stages.Variables { return r.variables }

// ExpandVariables substitutes the run's variables in text, except for the secret ones.
func (r *Run) ExpandVariables(text string) string {
	return os.Expand(text, func(name string) string {
		if variable, defined := r.variables.Values[name]; defined && !variable.Secret {
			return variable.Value
		}
		return "${" + name + "}"
	})
}

func (r *Run) hasUnknownVariables() bool {
	return slices.ContainsFunc(r.Notes, func(note stages.Finding) bool { return note.Code == stages.VariableUnknown })
}

func (o *Object) creditVariables(author *Author, w write) {
	var credits []string
	for i, name := range VariablesIn(w.from) {
		variable, defined := o.run.variables.Values[name]
		if !defined {
			credits = append(credits, "the default of ${"+name+"}")
			continue
		}
		credits = append(credits, "${"+name+"} from "+variable.From)
		if i == 0 {
			author.place(o.run, cmp.Or(variable.At, o.run.Spec.Origins[jsondoc.JoinPointer("/spec/postBuild/substitute", name)].At))
		}
	}
	author.By = cmp.Or(strings.Join(credits, ", "), author.By)
}
