package provenance

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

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

func (o *Object) creditVariables(author *Author, names []string) {
	var credits []string
	for i, name := range names {
		variable, defined := o.run.variables.Values[name]
		if !defined {
			credits = append(credits, "the default of ${"+name+"}")
			continue
		}
		credits = append(credits, "${"+name+"} from "+variable.From+o.run.handedDown(name))
		if i == 0 {
			author.place(o.run, o.run.positionOfVariable(name))
		}
	}
	author.By = cmp.Or(strings.Join(credits, ", "), author.By)
}

func inlineVariable(name string) string {
	return jsondoc.JoinPointer("/spec/postBuild/substitute", name)
}

func (r *Run) positionOfVariable(name string) stages.Position {
	return cmp.Or(r.variables.Values[name].At, r.Spec.Origins[inlineVariable(name)].At)
}

// beforeSubstitution returns the text that the field at pointer had before its variables were substituted, or "" if it had none.
func (o *Object) beforeSubstitution(pointer string) string {
	f := o.fold().root.at(pointer)
	for i := 0; f != nil && i < len(f.writes); i++ {
		w := f.writes[len(f.writes)-1-i]
		switch step := &o.run.steps[w.step]; {
		case step.Kind == stages.StepSubstitution:
			text, _ := w.from.(string)
			return text
		case !IsDerivation(step):
			return ""
		}
	}
	return ""
}

// writtenInParent is [Object.beforeSubstitution] for a field of the run's own Kustomization, in the parent's render.
func (r *Run) writtenInParent(pointer string) string {
	if r.Parent == nil {
		return ""
	}
	for _, o := range r.Parent.rendered {
		if id := o.Identity().ID; id.Kind == r.OwnerKind() && strings.HasSuffix(r.Name, id.Namespace+"/"+id.Name) {
			return o.beforeSubstitution(pointer)
		}
	}
	return ""
}

// handedDown names the parent's variables from which an inline variable of the run was made, or returns "".
func (r *Run) handedDown(name string) string {
	return r.creditsOfParent(VariablesIn(r.writtenInParent(inlineVariable(name))))
}

func (r *Run) creditsOfParent(names []string) (credits string) {
	for _, name := range names {
		if variable, defined := r.Parent.variables.Values[name]; defined {
			credits += ", with ${" + name + "} of " + r.Parent.Name + " from " + stages.Where(r.Parent.Original(r.Parent.positionOfVariable(name)), variable.From)
		}
	}
	return credits
}

// creditParent names the variables that the parent has substituted in the patch which set f. Value is its node in the patch, or nil.
func (o *Object) creditParent(author *Author, step *stages.Step, value *yaml.Node, f *field) {
	index, inSpec := strings.CutPrefix(strings.TrimSuffix(step.Field, "]"), "spec.patches[")
	if !inSpec || !f.isLeaf() {
		return
	}
	written := o.run.writtenInParent("/spec/patches/" + index + "/patch")
	// A value of several lines would shift those after it.
	lines := strings.Split(written, "\n")
	hasSameLines := len(lines) == strings.Count(step.Patch.Text, "\n")+1
	if hasSameLines && value != nil && value.Line <= len(lines) && !strings.Contains(value.Value, "\n") {
		written = lines[value.Line-1]
	}
	author.By += o.run.creditsOfParent(slices.DeleteFunc(VariablesIn(written), func(name string) bool {
		return !strings.Contains(show.Scalar(f.scalar), strings.Trim(o.run.Parent.variables.Values[name].Value, `"'`))
	}))
}
