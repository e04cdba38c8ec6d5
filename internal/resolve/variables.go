// Package resolve reads the ConfigMaps and Secrets that a spec names into a run's inputs.
// A controller and a preview share it, and differ only in where they find the objects.
package resolve

import (
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages"
)

// VariableReader returns the data of a ConfigMap or Secret, and no error for an
// optional one that is missing. It leaves From unset.
type VariableReader func(kustomizev1.SubstituteReference) (map[string]stages.Variable, error)

// Variables merges a Kustomization's variables as Flux does: a later
// reference wins over an earlier one, inline values win over all, and line
// breaks are dropped.
func Variables(postBuild *kustomizev1.PostBuild, read VariableReader) (stages.Variables, error) {
	variables := stages.Variables{Values: map[string]stages.Variable{}}
	if postBuild == nil {
		return variables, nil
	}
	set := func(name string, variable stages.Variable) {
		variable.Value = strings.ReplaceAll(variable.Value, "\n", "")
		variables.Values[name] = variable
	}
	for _, reference := range postBuild.SubstituteFrom {
		from := reference.Kind + "/" + reference.Name
		data, err := read(reference)
		if err != nil {
			return variables, fmt.Errorf("substitute from '%s' error: %w", from, err)
		}
		for name, variable := range data {
			variable.From = from
			variable.Secret = variable.Secret || reference.Kind == "Secret"
			set(name, variable)
		}
	}
	for name, value := range postBuild.Substitute {
		set(name, stages.Variable{Value: value, From: "spec.postBuild.substitute"})
	}
	return variables, nil
}
