package kustomize

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provenance"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Finalize does what kustomize does once, after the root: hash suffixes, name references, vars, local
// configuration, sorting and build metadata.
func (r *Render) Finalize() error {
	for _, phase := range []func() error{r.addHashes, r.fixReferences, r.resolveVars, r.dropLocalConfig, r.sort, r.finishMetadata} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}

// onEach runs work on each of objects, as one step of the root.
func (r *Render) onEach(kind stages.StepKind, at place, objects []*object, work func(*object) error) error {
	s := r.begin(r.root, r.acc, kind, at)
	return r.end(s, r.observe(s, objects, func() error {
		for _, o := range objects {
			if err := catchPanic(func() error { return work(o) }); err != nil {
				return fileError(o.file, 0, "%s: %w", o, err)
			}
		}
		return nil
	}))
}

func (r *Render) addHashes() error {
	hasher, _, err := r.newTransformer(r.root, pluginConfig{kind: hashTransformer})
	if err != nil {
		return err
	}
	generated := filter(r.acc.objects, func(o *object) bool { return o.res.NeedHashSuffix() })
	return r.onEach(stages.StepHash, place{}, generated, func(o *object) error { return transformTogether(hasher, o) })
}

func (r *Render) dropLocalConfig() error {
	var local []*object
	for _, o := range r.acc.objects {
		metadata, err := o.res.GetValidatedMetadata()
		if err != nil {
			return fileError(o.file, 0, "%s has lost its kind or name, or its metadata is malformed", o)
		}
		if value, marked := metadata.Annotations[konfig.IgnoredByKustomizeAnnotation]; marked && value != "false" {
			local = append(local, o)
		}
	}
	err := r.onEach(stages.StepLocalConfig, place{}, local, func(o *object) error {
		o.res.SetYNode(nil)
		return nil
	})
	if err != nil {
		return err
	}
	return place{Origin: stages.Origin{At: stages.Position{File: r.root.File}}}.wrap(r.acc.checkUnique())
}

// finishMetadata removes kustomize's internal annotations, except those that buildMetadata asks for.
func (r *Render) finishMetadata() error {
	wanted := r.root.Kustomization.BuildMetadata
	at := r.root.place("buildMetadata")
	clean := func(o *object) (err error) {
		if slices.Contains(wanted, types.ManagedByLabelOption) {
			label := map[string]string{konfig.ManagedbyLabelKey: "kustomize-" + provenance.GetProvenance().Semver()}
			err = transformTogether(addLabels(label, types.FsSlice{{Path: "metadata/labels", CreateIfNotPresent: true}}), o)
		}
		o.res.RemoveBuildAnnotations()
		if err == nil && !slices.Contains(wanted, types.OriginAnnotations) {
			err = o.res.SetOrigin(nil)
		}
		if err == nil && !slices.Contains(wanted, types.TransformerAnnotations) {
			err = o.res.ClearTransformations()
		}
		r.finalized = true
		return err
	}
	if len(wanted) == 0 {
		at = place{}
	}
	return r.onEach(stages.StepBuildMetadata, at, r.acc.objects, clean)
}

// Encode turns the objects into JSON, for postbuild.
func (r *Render) Encode() error {
	s := r.begin(r.root, r.acc, stages.StepEncoding, place{})
	r.output = &Output{NextID: r.nextID}
	for _, o := range r.acc.objects {
		encoded, document, err := encode(o.res)
		if err == nil && document == nil {
			document, err = jsondoc.Document(encoded)
		}
		if err != nil {
			return r.end(s, fileError(o.file, 0, "%s is not valid as JSON: %w", o, unencodable(err)))
		}
		s.compare(o, document)
		r.output.Documents = append(r.output.Documents, Document{ID: o.id, File: o.file, Part: o.part, JSON: encoded})
	}
	return r.end(s, nil)
}

func unencodable(err error) error {
	unsupported, ok := errors.AsType[*json.UnsupportedTypeError](err)
	if ok && unsupported.Type == reflect.TypeFor[map[any]any]() {
		return fmt.Errorf("a map has a key that is not a string, so quote it: %w", err)
	}
	return err
}
