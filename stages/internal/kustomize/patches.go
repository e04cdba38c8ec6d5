package kustomize

import (
	"errors"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// patch runs a kustomization's patchesStrategicMerge, then its patches.
func (r *Render) patch(l *level, acc *accumulator) error {
	k := &l.Kustomization
	if len(k.PatchesStrategicMerge) > 0 {
		at := func(i int) place { return l.entry("patchesStrategicMerge", i) }
		if err := r.mergeAll(l, acc, k.PatchesStrategicMerge, at); err != nil {
			return err
		}
		if err := addTransformerOrigin(acc, l.builtinOrigin(strategicMergeTransformer)); err != nil {
			return err
		}
	}
	return r.patchEach(l, acc, patchTransformer, "patches", k.Patches)
}

func (r *Render) patchJSON6902(l *level, acc *accumulator) error {
	return r.patchEach(l, acc, json6902Transformer, "patchesJson6902", l.Kustomization.PatchesJson6902)
}

func (r *Render) patchEach(l *level, acc *accumulator, kind, field string, entries []types.Patch) error {
	for i, entry := range entries {
		if err := r.runPatch(l, acc, patchRequest{Patch: entry, kind: kind, place: l.entry(field, i), decrypts: kind == patchTransformer}); err != nil {
			return err
		}
		if err := addTransformerOrigin(acc, l.builtinOrigin(kind)); err != nil {
			return err
		}
	}
	return nil
}

// mergeAll runs entries of patchesStrategicMerge, each inline text or a path.
func (r *Render) mergeAll(l *level, acc *accumulator, entries []types.PatchStrategicMerge, at func(int) place) error {
	matched := false
	for i, entry := range entries {
		request := patchRequest{kind: strategicMergeTransformer, place: at(i)}
		if _, err := r.parse(string(entry)); err == nil {
			request.Patch.Patch = string(entry)
		} else {
			request.Path = string(entry)
		}
		if err := r.runPatch(l, acc, request); err != nil {
			return err
		}
		matched = matched || len(r.trace.Steps[len(r.trace.Steps)-1].Patch.Matched) > 0
	}
	if !matched { // a patch with a document either matches or fails
		return at(0).wrap(errors.New("the patch is empty"))
	}
	return nil
}

// specPatches runs the entries of spec.patches that come before, or after, the namespace.
func (r *Render) specPatches(afterNamespace bool) error {
	for i, entry := range r.spec.Kustomization.Patches {
		if (entry.After == api.AfterNamespace) != afterNamespace {
			continue
		}
		request := patchRequest{
			Patch: types.Patch{Patch: entry.Patch.Patch, Target: fromFlux(entry.Target)},
			kind:  patchTransformer,
			place: r.specEntry("patches", i),
		}
		request.use = stages.PatchUse{
			Spec: true, Optional: entry.Optional, Recursive: entry.Recursive, Charts: entry.Charts, AfterNamespace: afterNamespace,
			Injected: request.place.Injected, InheritedFrom: entry.InheritedFrom,
			Secret: request.place.Secret, Live: entry.Live, Deferred: entry.Live || request.place.Unresolved,
		}
		if err := r.runPatch(r.root, r.acc, request); err != nil {
			return err
		}
		if afterNamespace {
			asResMap(r.acc.objects...).RemoveBuildAnnotations() // a JSON patch adds build annotations again
			if err := request.place.wrap(r.acc.checkUnique()); err != nil {
				return err
			}
		} else if err := addTransformerOrigin(r.acc, r.root.builtinOrigin(patchTransformer)); err != nil {
			return err
		}
	}
	return nil
}

// patchConfigured runs the patches of a transformer that has a configuration of its own.
func (r *Render) patchConfigured(l *level, acc *accumulator, config pluginConfig) error {
	var settings struct {
		types.Patch
		JSONOp  string                      `json:"jsonOp"`
		Paths   []types.PatchStrategicMerge `json:"paths"`
		Patches types.PatchStrategicMerge   `json:"patches"`
	}
	if err := config.decode(&settings); err != nil {
		return err
	}
	switch config.kind {
	case strategicMergeTransformer:
		if settings.Patches != "" {
			settings.Paths = append(settings.Paths, settings.Patches)
		}
		return r.mergeAll(l, acc, settings.Paths, func(int) place { return config.place })
	case json6902Transformer:
		settings.Patch.Patch = settings.JSONOp
	}
	return r.runPatch(l, acc, patchRequest{Patch: settings.Patch, kind: config.kind, place: config.place})
}
