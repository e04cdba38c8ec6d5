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
	if then, now := sourceOf(recorded, object), sourceOf(changed, object); then != now {
		return nil, fmt.Errorf("%w: the files of %s; the run has those of %s", ErrNotRecorded, now, then)
	}
	if changed.Decryption == nil {
		delete(inputs.Digests, string(stages.DecryptionSlot))
	} else if stages.DecryptionSlot.Digest(inputs) == "" {
		// With no keys, the first SOPS document says that its key was not recorded.
		if err := stages.DecryptionSlot.Put(ctx, inputs, stages.Decryption{}); err != nil {
			return nil, err
		}
	}
	if variables, notes, err = amendVariables(variables, recorded.PostBuild, changed.PostBuild); err != nil {
		return nil, err
	}
	if kept := inherited(recorded.Patches); len(kept) > 0 && len(inherited(changed.Patches)) == 0 {
		changed.Patches = slices.Concat(changed.Patches, kept)
		notes = append(notes, "the file lacks "+phrase.Count(len(kept), "recursive patch", "recursive patches")+" of a parent, taken from the run")
	}
	spec.Kustomization = changed
	delete(inputs.Digests, string(stages.OriginsSlot)) // they are lines of the old spec
	return notes, errors.Join(stages.SpecSlot.Put(ctx, inputs, spec), stages.VariablesSlot.Put(ctx, inputs, variables))
}

func sourceOf(spec api.KustomizationSpec, object bus.Key) string {
	return kubeobj.ObjectName(spec.SourceRef.Kind, cmp.Or(spec.SourceRef.Namespace, object.Namespace), spec.SourceRef.Name)
}

func inherited(patches []api.Patch) []api.Patch {
	return slices.DeleteFunc(slices.Clone(patches), func(patch api.Patch) bool { return patch.InheritedFrom == nil })
}

// amendVariables resolves the variables again. The record has only the value
// that won for each name, so one that it hid is not known.
func amendVariables(recorded stages.Variables, then, now *kustomizev1.PostBuild) (stages.Variables, []string, error) {
	was, is := referencesOf(then), referencesOf(now)
	for _, from := range is {
		if !slices.Contains(was, from) {
			return recorded, nil, fmt.Errorf("%w: the variables of %s; give them in spec.postBuild.substitute", ErrNotRecorded, from)
		}
	}
	variables, err := resolve.Variables(now, func(reference kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		values := maps.Clone(recorded.Values)
		maps.DeleteFunc(values, func(_ string, variable stages.Variable) bool { return variable.From != nameOf(reference) })
		return values, nil
	})
	variables.Unread, variables.Absent = recorded.Unread, recorded.Absent
	var uncovered []string
	for _, name := range slices.Sorted(maps.Keys(recorded.Values)) {
		if _, kept := variables.Values[name]; !kept && len(is) > 0 {
			uncovered = append(uncovered, name)
		}
	}
	notes := []string{}
	if len(uncovered) > 0 {
		notes = append(notes, fmt.Sprintf("whether %s has a value for %s was not recorded, so it counts as undefined", strings.Join(is, " or "), strings.Join(uncovered, ", ")))
	}
	if !slices.Equal(is, slices.DeleteFunc(was, func(from string) bool { return !slices.Contains(is, from) })) {
		notes = append(notes, "substituteFrom has another order, and the values that lost in the old one were not recorded")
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
