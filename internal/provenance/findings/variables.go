package findings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

const (
	variableUnset stages.Code = "variable-unset"
	variableTaken stages.Code = "variable-taken"
)

// maxUnsetInText bounds the work on a long script.
const maxUnsetInText = 20

// variableUse is one variable in one string of an object.
type variableUse struct {
	object *provenance.Object
	placedText
	name string
}

// shown masks a name in a Secret's data or in a copy of it, where a password may merely look like a variable.
func (use variableUse) shown() string {
	o := use.object
	if !o.IsSecret(use.pointer) {
		return use.name
	}
	isCopy := o.Has(use.pointer) && o.Run().Step(o.SetBy(use.pointer)).Kind == stages.StepReplacements
	if isCopy || o.Identity().ID.Kind == "Secret" {
		return redact.Mask
	}
	return use.name
}

func textsWithVariables(o *provenance.Object, document map[string]any) []placedText {
	if o.HasFluxMarker("/substitute", "disabled") {
		return nil
	}
	for index := range o.Effects() {
		if step := o.Run().Step(index); step.Kind == stages.StepDecryption || step.Decrypted {
			return nil // what looks like a variable's name may be a part of a secret
		}
	}
	return textsIn(document, func(_, text string) bool { return hasVariable(text) })
}

// unsetIn returns the variables in text that have neither a value nor a default.
func unsetIn(text string, values map[string]stages.Variable) (unset []string) {
	for len(unset) < maxUnsetInText {
		var last string
		_, err := envsubst.Eval(text, func(name string) (string, bool) {
			last = name
			_, isSet := values[name]
			return "value", isSet || slices.Contains(unset, name)
		})
		if _, isSet := values[last]; err == nil || last == "" || isSet || slices.Contains(unset, last) {
			break
		}
		unset = append(unset, last)
	}
	return unset
}

// positionOfUse finds the variable's own line in a block of text.
func (a *analysis) positionOfUse(use variableUse) stages.Position {
	start := use.object.Run().Absolute(use.object.Position(use.pointer))
	for offset := range strings.Count(use.text, "\n") + 2 {
		at := start
		at.Line += offset
		if start.Line > 0 && strings.Contains(a.lineAt(at), "${"+use.name) {
			return at
		}
	}
	return start
}

// findUnsetVariables reports all variables with no value, where the run's error names only the first.
func (a *analysis) findUnsetVariables(run *provenance.Run) {
	index := slices.IndexFunc(run.Steps(), func(step stages.Step) bool { return step.Kind == stages.StepSubstitution })
	if index < 0 {
		return
	}
	variables := run.Variables()
	mayBeElsewhere := len(variables.Unread)+len(variables.Absent) > 0
	mayBeUnset := run.Step(index).Failed || run.Spec.LenientVariables || mayBeElsewhere
	for _, o := range objectsSeenBy(run, index) {
		isChild := o.Identity().ID.Group == provenance.FluxGroup
		if !mayBeUnset && !isChild {
			continue
		}
		document := o.DocumentBefore(index)
		for _, text := range textsWithVariables(o, document) {
			unset := unsetIn(text.text, variables.Values)
			for _, name := range unsetIn(text.text, nil) {
				use := variableUse{o, text, name}
				own, _ := jsondoc.ValueAt(document, jsondoc.JoinPointer("/spec/postBuild/substitute", name))
				isChildsOwn := isChild && own != nil && strings.HasPrefix(text.pointer, "/spec/patches/") && !hasVariable(show.Scalar(own))
				isUnset := slices.Contains(unset, name)
				switch {
				case isChildsOwn && show.Scalar(own) != variables.Values[name].Value:
					a.reportTakenVariable(use)
				case !isUnset || !a.mayLookAt(run, variableUnset):
				case mayBeElsewhere:
					a.reportScriptVariable(use)
				default:
					a.reportUnsetVariable(use)
				}
			}
		}
	}
}

func escapeAdvice(name string) string {
	return fmt.Sprintf("write $${%s}, or annotate the object with %s/substitute: disabled", name, provenance.FluxGroup)
}

func (a *analysis) reportTakenVariable(use variableUse) {
	if !a.mayLookAt(use.object.Run(), variableTaken) {
		return
	}
	a.add(use.object.Run(), Finding{
		Code: variableTaken, Severity: stages.Warning, Position: a.positionOfUse(use), Title: "a parent takes a variable before its child",
		Detail: fmt.Sprintf("%s substitutes ${%s} in a patch of %s, which has its own value for it", use.object.Run().Name, use.shown(), use.object.Name()),
		Fix:    escapeAdvice(use.shown()),
	})
}

// isShellVariable reports whether the text also assigns the variable, or uses it with no braces.
func (use variableUse) isShellVariable() bool {
	name := regexp.QuoteMeta(use.name)
	return regexp.MustCompile(`\$` + name + `\b|(?:^|[\s;])` + name + `=|\bfor ` + name + ` in\b`).MatchString(use.text)
}

// isObjectsOwn reports whether the variable is a shell's, or an environment variable of a container.
func (use variableUse) isObjectsOwn() bool {
	isDefinition := func(key, text string) bool { return key == "name" && text == use.name }
	return use.isShellVariable() || len(textsIn(use.object.Final.Object, isDefinition)) > 0
}

func (a *analysis) reportScriptVariable(use variableUse) {
	if use.isShellVariable() {
		a.add(use.object.Run(), Finding{
			Code: variableUnset, Severity: stages.Note, Position: a.positionOfUse(use), Title: "a script's variable is substituted",
			Detail: fmt.Sprintf("${%s} in %s looks like a shell's variable, and Flux substitutes it too", use.shown(), use.object.Name()),
			Fix:    escapeAdvice(use.shown()),
		})
	}
}

func (a *analysis) reportUnsetVariable(use variableUse) {
	run := use.object.Run()
	finding := Finding{
		Code: variableUnset, Severity: stages.Warning, Position: a.positionOfUse(use), Title: "a variable has no value",
		Detail: fmt.Sprintf("${%s} in %s is not set, which fails the run unless the feature gate StrictPostBuildSubstitutions is off", use.shown(), use.object.Name()),
		Fix:    fmt.Sprintf("set it in spec.postBuild, give it a default as in ${%[1]s:=value}, or keep it as written with $${%[1]s}", use.shown()),
	}
	if run.Spec.LenientVariables {
		finding.Detail = fmt.Sprintf("${%s} in %s is not set, so it becomes empty", use.shown(), use.object.Name())
	}
	if meant := spelling.Nearest(use.name, slices.Collect(maps.Keys(run.Variables().Values))); meant != "" {
		finding.Fix = "write ${" + meant + "}"
	} else if use.isShellVariable() {
		finding.Fix = escapeAdvice(use.shown())
	}
	a.add(run, finding)
}
