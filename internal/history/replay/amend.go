package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// amend turns a run's inputs into those that the changed spec would have had.
func amend(ctx context.Context, inputs *stages.Payloads, object bus.Key, changed api.KustomizationSpec) (notes []string, err error) {
	spec, specErr := stages.SpecSlot.Get(ctx, inputs)
	variables, variablesErr := stages.VariablesSlot.Get(ctx, inputs)
	if errors.Is(variablesErr, stages.ErrEmptySlot) {
		variablesErr = nil
	}
	if err := cmp.Or(specErr, variablesErr); err != nil {
		return nil, err
	}
	recorded := spec.Kustomization
	oldSource := sourceOf(recorded, object)
	newSource := sourceOf(changed, object)
	if oldSource != newSource {
		return nil, fmt.Errorf("%w: the files of %s; the run has those of %s", ErrNotRecorded, newSource, oldSource)
	}
	if changed.Decryption == nil {
		stages.DecryptionSlot.Clear(inputs)
	} else if !stages.DecryptionSlot.IsSet(inputs) {
		// With no keys, the first SOPS document says that its key was not recorded.
		if err := stages.DecryptionSlot.Put(ctx, inputs, stages.Decryption{}); err != nil {
			return nil, err
		}
	}
	variables, notes, err = amendVariables(variables, recorded.PostBuild, changed.PostBuild)
	if err != nil {
		return nil, err
	}
	if kept := inherited(recorded.Patches); len(kept) > 0 && len(inherited(changed.Patches)) == 0 {
		changed.Patches = slices.Concat(changed.Patches, kept)
		notes = append(notes, "the file lacks "+phrase.Count(len(kept), "recursive patch", "recursive patches")+" of a parent, taken from the run")
	}
	spec.Kustomization = changed
	stages.OriginsSlot.Clear(inputs) // the origins are lines of the old spec
	return notes, errors.Join(stages.SpecSlot.Put(ctx, inputs, spec), stages.VariablesSlot.Put(ctx, inputs, variables))
}

func sourceOf(spec api.KustomizationSpec, object bus.Key) string {
	return kubeobj.ObjectName(spec.SourceRef.Kind, cmp.Or(spec.SourceRef.Namespace, object.Namespace), spec.SourceRef.Name)
}

func inherited(patches []api.Patch) []api.Patch {
	return slices.DeleteFunc(slices.Clone(patches), func(patch api.Patch) bool { return patch.InheritedFrom == nil })
}

// amendVariables resolves the variables again. The record has only the final value of each
// variable, so the values that it overrode are unknown.
func amendVariables(recorded stages.Variables, then, now *kustomizev1.PostBuild) (stages.Variables, []string, error) {
	oldReferences := referencesOf(then)
	newReferences := referencesOf(now)
	for _, from := range newReferences {
		if !slices.Contains(oldReferences, from) {
			return recorded, nil, fmt.Errorf("%w: the variables of %s; give them in spec.postBuild.substitute", ErrNotRecorded, from)
		}
	}
	variables, err := resolve.Variables(now, func(reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		values := maps.Clone(recorded.Values)
		maps.DeleteFunc(values, func(_ string, variable stages.Variable) bool { return variable.From != nameOf(reference) })
		return values, nil
	})
	variables.Unread = recorded.Unread
	variables.Absent = recorded.Absent
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(recorded.Values)) {
		if _, kept := variables.Values[name]; !kept && len(newReferences) > 0 {
			unknown = append(unknown, name)
		}
	}
	notes := []string{}
	if len(unknown) > 0 {
		notes = append(notes, fmt.Sprintf("whether %s has a value for %s was not recorded, so it counts as undefined", strings.Join(newReferences, " or "), strings.Join(unknown, ", ")))
	}
	inOldOrder := slices.DeleteFunc(oldReferences, func(from string) bool { return !slices.Contains(newReferences, from) })
	if !slices.Equal(newReferences, inOldOrder) {
		notes = append(notes, "substituteFrom has another order, and the values that were overridden in the old order were not recorded")
	}
	return variables, notes, err
}

func referencesOf(postBuild *kustomizev1.PostBuild) (names []string) {
	if postBuild != nil {
		for _, reference := range postBuild.SubstituteFrom {
			names = append(names, nameOf(reference))
		}
	}
	return names
}

func nameOf(reference kustomizev1.SubstituteReference) string {
	return reference.Kind + "/" + reference.Name
}
