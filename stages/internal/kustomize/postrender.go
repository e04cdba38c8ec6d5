package kustomize

import (
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
)

// PostRender runs a HelmRelease's post-renderers, each as a kustomize run of its own, and ends the render.
func (r *Render) PostRender() error {
	all := r.acc.objects
	for _, stream := range r.streams() {
		r.acc = stream
		if len(stream.objects) == 0 {
			continue
		}
		if err := r.postRenderStream(); err != nil {
			return err
		}
	}
	r.acc = &accumulator{objects: filter(all, func(o *object) bool { return !o.res.IsNilOrEmpty() })}
	if r.deferredErr != nil {
		return r.deferredErr
	}
	return r.Encode()
}

// streams groups the objects as spec.postRenderStrategy hands them to the post-renderers.
func (r *Render) streams() []*accumulator {
	seen := filter(r.acc.objects, func(o *object) bool { return o.part.PostRendered(r.spec.Release) })
	first := r.nextID - stages.ObjectID(len(seen))
	if r.spec.Release.PostRenderStrategy() != helmv2.PostRenderStrategySeparate {
		return []*accumulator{{first: first, objects: seen}}
	}
	return []*accumulator{
		{first: first, objects: filter(seen, func(o *object) bool { return o.part == Manifest })},
		{first: first, objects: filter(seen, func(o *object) bool { return o.part == Hooks })},
	}
}

func (r *Render) postRenderStream() error {
	if err := r.acc.checkUnique(); err != nil {
		return r.explainDuplicate(err)
	}
	for i, renderer := range r.spec.Release.Spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		if err := r.runPostRenderer(i, renderer.Kustomize); err != nil {
			return err
		}
	}
	return r.onEach(stages.StepEncoding, place{}, r.acc.objects, func(o *object) error {
		if err := o.res.PipeE(kyaml.ClearAnnotation(templateAnnotation)); err != nil {
			return err
		}
		return kyaml.ClearEmptyAnnotations(&o.res.RNode)
	})
}

// explainDuplicate adds advice to a duplicate-object error if the chart has the object both as a hook and
// in its manifest.
func (r *Render) explainDuplicate(duplicate error) error {
	for _, part := range []Part{Manifest, Hooks} {
		onePart := &accumulator{objects: filter(r.acc.objects, func(o *object) bool { return o.part == part })}
		if err := onePart.checkUnique(); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w; one is a hook, so set spec.postRenderStrategy to %s or %s", duplicate, helmv2.PostRenderStrategySeparate, helmv2.PostRenderStrategyNoHooks)
}

func (r *Render) runPostRenderer(index int, settings *helmv2.Kustomize) error {
	at := func(list string, i int) place {
		return r.specPlace(fmt.Sprintf("/spec/postRenderers/%d/kustomize/%s/%d", index, list, i))
	}
	release := r.spec.Release
	carried := index == len(release.Spec.PostRenderers)-1 && len(release.Carried) == len(settings.Patches)
	for i, entry := range settings.Patches {
		request := patchRequest{Patch: types.Patch{Patch: entry.Patch, Target: fromFlux(entry.Target)}, kind: patchTransformer, place: at("patches", i)}
		request.use = stages.PatchUse{Injected: request.place.Injected, Secret: request.place.Secret, Deferred: request.place.Unresolved}
		if carried {
			request.use.Charts = true
			request.use.Optional = release.Carried[i].Optional
			request.use.InheritedFrom = &release.Carried[i].PatchOrigin
		}
		if err := r.runPatch(r.root, r.acc, request); err != nil {
			return err
		}
	}
	for i, image := range settings.Images {
		edit := setImage(types.Image{Name: image.Name, NewName: image.NewName, NewTag: image.NewTag, Digest: image.Digest}, r.acc.specs.orDefault().Images)
		if err := r.runField(r.root, r.acc, imageTransformer, at("images", i), edit); err != nil {
			return err
		}
	}
	if err := r.Finalize(); err != nil {
		return err
	}
	return r.onEach(stages.StepEncoding, place{}, slices.Clone(r.acc.objects), r.reread)
}

// reread prints and parses an object, as happens between two post-renderers.
func (r *Render) reread(o *object) error {
	text, err := o.res.AsYAML()
	if err != nil {
		return unencodable(err)
	}
	res, err := r.factory.RF().FromBytes(text)
	if err == nil {
		o.res = res
	}
	return err
}
