package findings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const variableUnsubstituted stages.Code = "variable-unsubstituted"

var variableName = regexp.MustCompile(`\$\{([_a-zA-Z]\w*)`)

// substitutions is what all runs together say about variables.
type substitutions struct {
	// setBy has a run with a value for each variable.
	setBy        map[string]*provenance.Run
	anyPostBuild bool
	// mutator is an object that may give Kustomizations a postBuild as they are admitted, or nil.
	mutator *provenance.Object
}

func substitutionsIn(runs []*provenance.Run) substitutions {
	all := substitutions{setBy: map[string]*provenance.Run{}}
	for _, run := range runs {
		all.anyPostBuild = all.anyPostBuild || run.Spec.Kustomization.PostBuild != nil
		for name := range run.Variables().Values {
			all.setBy[name] = cmp.Or(all.setBy[name], run)
		}
		if i := slices.IndexFunc(run.Rendered(), mayMutateKustomizations); i >= 0 {
			all.mutator = run.Rendered()[i]
		}
	}
	return all
}

func mayMutateKustomizations(o *provenance.Object) bool {
	switch o.Final.GetKind() {
	case "MutatingWebhookConfiguration":
		return strings.Contains(show.JSON(o.Final.Object["webhooks"]), `"kustomizations"`)
	case "MutatingAdmissionPolicy", "MutatingPolicy", "ClusterPolicy", "Policy":
		return strings.Contains(show.JSON(o.Final.Object["spec"]), "postBuild")
	case "HelmRelease": // its chart may not be rendered, so only its name can tell
		return strings.Contains(o.Final.GetName(), "kustomiz") && strings.Contains(o.Final.GetName(), "mutat")
	}
	return false
}

// findUnsubstituted reports the variables that reach a cluster as written, since their Kustomization substitutes none.
// Scripts and dashboards have the same syntax, so it goes by signs that Flux was meant.
func (a *analysis) findUnsubstituted() {
	all := substitutionsIn(a.runs)
	for _, run := range a.runs {
		settings := run.Spec.Kustomization.PostBuild
		hasSources := settings != nil && len(settings.SubstituteFrom)+len(settings.Substitute) > 0
		substitutes := hasSources || slices.ContainsFunc(run.Steps(), func(step stages.Step) bool { return step.Kind == stages.StepSubstitution })
		if !run.IsKustomization() || substitutes {
			continue
		}
		for _, o := range run.Rendered() {
			if kubeobj.IsFluxKustomization(o.Final) || o.Final.GetKind() == "CustomResourceDefinition" {
				continue // a child may substitute what its patches hold
			}
			for _, text := range textsWithVariables(o, o.Final.Object) {
				for _, match := range variableName.FindAllStringSubmatch(strings.ReplaceAll(text.text, "$$", ""), maxUnsetInText) {
					a.reportUnsubstituted(variableUse{o, text, match[1]}, all)
				}
			}
		}
	}
}

func (a *analysis) reportUnsubstituted(use variableUse, all substitutions) {
	o := use.object
	setBy := all.setBy[use.name]
	finding := Finding{
		Code: variableUnsubstituted, Severity: stages.Warning, Title: "a variable stays as written",
		Fix: "add spec.postBuild.substitute or substituteFrom to " + o.Run().Name,
	}
	isOneLine := !strings.Contains(strings.TrimSpace(use.text), "\n")
	isName := use.pointer == "/metadata/name" || use.pointer == "/metadata/namespace"
	switch {
	case isName:
	case setBy != nil:
		finding.Detail += "; " + setBy.Name + " has a value for it"
		if !isOneLine {
			finding.Severity = stages.Note
		}
	case all.anyPostBuild && isOneLine && use.name == strings.ToUpper(use.name):
		finding.Severity = stages.Note
	default:
		return
	}
	if !a.mayLookAt(o.Run(), variableUnsubstituted) || (!isName && use.isObjectsOwn()) {
		return
	}
	finding.Detail = fmt.Sprintf("${%s} in %s is not substituted, since %s has no postBuild with a variable%s", use.shown(), o.Name(), o.Run().Name, finding.Detail)
	if all.mutator != nil {
		finding.Severity = stages.Note
		finding.Detail += ". " + all.mutator.Name() + " may add a postBuild in the cluster"
	}
	finding.Position = a.positionOfUse(use)
	a.add(o.Run(), finding)
}
