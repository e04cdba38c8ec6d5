package kustomize

import (
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
)

// transform runs all that follows a kustomization's patches, in kustomize's order.
func (r *Render) transform(l *level, acc *accumulator) error {
	for _, phase := range []func(*level, *accumulator) error{
		r.rename, r.label, r.patchJSON6902, r.setReplicasAndImages, r.replace, r.runTransformers, r.runValidators, r.bindVars,
	} {
		if err := phase(l, acc); err != nil {
			return err
		}
	}
	return nil
}

// runField runs the transformer that a field of the kustomization stands for.
func (r *Render) runField(l *level, acc *accumulator, kind string, at place, transformer resmap.Transformer) error {
	found, err := findTransformer(kind)
	if err != nil {
		return err
	}
	if err := r.run(l, acc, found, at, transformer); err != nil {
		return err
	}
	return at.wrap(addTransformerOrigin(acc, l.builtinOrigin(kind)))
}

func (r *Render) run(l *level, acc *accumulator, kind builtin, at place, transformer resmap.Transformer) error {
	s := r.begin(l, acc, kind.step, at)
	objects := acc.objects
	err := r.observe(s, objects, func() error {
		if kind.together {
			return transformTogether(transformer, objects...)
		}
		return transformEach(transformer, objects)
	})
	if err == nil && kind.step == stages.StepNamespace {
		err = acc.checkUnique()
	}
	return r.end(s, err)
}

// addTransformerOrigin adds a transformer to the build metadata of every object, whether or not it changed the object.
func addTransformerOrigin(acc *accumulator, origin *resource.Origin) error {
	if origin == nil {
		return nil
	}
	return asResMap(acc.objects...).AddTransformerAnnotation(origin)
}

func (r *Render) rename(l *level, acc *accumulator) (err error) {
	k := &l.Kustomization
	specs := acc.specs.orDefault()
	if k.Namespace != "" {
		err = r.runField(l, acc, namespaceTransformer, l.place("namespace"), setNamespace(k.Namespace, specs.Namespace))
	}
	if err == nil && k.NamePrefix != "" {
		err = r.runField(l, acc, prefixTransformer, l.place("namePrefix"), addPrefix(k.NamePrefix, specs.NamePrefix))
	}
	if err == nil && k.NameSuffix != "" {
		err = r.runField(l, acc, suffixTransformer, l.place("nameSuffix"), addSuffix(k.NameSuffix, specs.NameSuffix))
	}
	return err
}

func (r *Render) label(l *level, acc *accumulator) (err error) {
	k := &l.Kustomization
	specs := acc.specs.orDefault()
	for i, label := range k.Labels {
		fields, err := labelFields(label, specs)
		if err != nil {
			return l.entry("labels", i).wrap(err)
		}
		if err := r.runField(l, acc, labelTransformer, l.entry("labels", i), addLabels(label.Pairs, fields)); err != nil {
			return err
		}
	}
	if len(k.CommonLabels) > 0 {
		err = r.runField(l, acc, labelTransformer, l.place("commonLabels"), addLabels(k.CommonLabels, specs.CommonLabels))
	} else if len(k.Labels) > 0 {
		err = addTransformerOrigin(acc, l.builtinOrigin(labelTransformer)) // kustomize runs the empty commonLabels too
	}
	if err == nil && len(k.CommonAnnotations) > 0 {
		err = r.runField(l, acc, annotationsTransformer, l.place("commonAnnotations"), addAnnotations(k.CommonAnnotations, specs.CommonAnnotations))
	}
	return err
}

// labelFields returns where an entry of labels puts its pairs.
func labelFields(label types.Label, specs *fieldSpecs) (types.FsSlice, error) {
	own := types.FsSlice{{Path: "metadata/labels", CreateIfNotPresent: true}}
	switch {
	case label.IncludeSelectors:
		own = specs.CommonLabels
	case label.IncludeTemplates:
		own = slices.Concat(specs.TemplateLabels, own)
	}
	return types.FsSlice(slices.Clone(label.FieldSpecs)).MergeAll(slices.Concat(specs.Labels, own))
}

func (r *Render) setReplicasAndImages(l *level, acc *accumulator) error {
	k := &l.Kustomization
	specs := acc.specs.orDefault()
	for i, replica := range k.Replicas {
		if err := r.runField(l, acc, replicaTransformer, l.entry("replicas", i), setReplicas(replica, specs.Replicas)); err != nil {
			return err
		}
	}
	for i, image := range k.Images {
		if err := r.runField(l, acc, imageTransformer, l.entry("images", i), setImage(image, specs.Images)); err != nil {
			return err
		}
	}
	return nil
}

// replace runs each entry of replacements as a step of its own.
func (r *Render) replace(l *level, acc *accumulator) error {
	type settings struct {
		Replacements []types.ReplacementField `json:"replacements"`
	}
	replacements := l.Kustomization.Replacements
	for i := range replacements {
		config := l.builtin(replacementTransformer, l.entry("replacements", i), settings{replacements[i : i+1]})
		if err := r.runConfigured(l, acc, config); err != nil {
			return err
		}
	}
	if len(replacements) == 0 {
		return nil
	}
	return addTransformerOrigin(acc, l.builtinOrigin(replacementTransformer))
}

func (r *Render) runTransformers(l *level, acc *accumulator) error {
	return r.eachPlugin(l, "transformers", l.Kustomization.Transformers, func(config pluginConfig) error {
		if err := r.runConfigured(l, acc, config); err != nil {
			return err
		}
		return addTransformerOrigin(acc, config.origin)
	})
}

func (r *Render) runValidators(l *level, acc *accumulator) error {
	return r.eachPlugin(l, "validators", l.Kustomization.Validators, func(config pluginConfig) error {
		before := asResMap(acc.objects...).DeepCopy()
		if err := r.runConfigured(l, acc, config); err != nil {
			return err
		}
		after := asResMap(acc.objects...).DeepCopy()
		for _, res := range after.Resources() {
			if labels := res.GetLabels(); labels[validatedByLabel] != "" {
				delete(labels, validatedByLabel)
				if err := res.SetLabels(labels); err != nil {
					return err
				}
			}
		}
		if before.ErrorIfNotEqualSets(after) != nil {
			return errors.New("a validator must not change objects")
		}
		return nil
	})
}

const validatedByLabel = "validated-by"

// runConfigured runs a built-in transformer from its configuration.
func (r *Render) runConfigured(l *level, acc *accumulator, config pluginConfig) error {
	switch config.kind {
	case patchTransformer, strategicMergeTransformer, json6902Transformer:
		return r.patchConfigured(l, acc, config)
	case prefixSuffixTransformer:
		prefix := config
		suffix := config
		prefix.kind = prefixTransformer
		suffix.kind = suffixTransformer
		if err := r.runConfigured(l, acc, prefix); err != nil {
			return err
		}
		return r.runConfigured(l, acc, suffix)
	}
	transformer, kind, err := r.newTransformer(l, config)
	if err != nil {
		return config.place.wrap(fmt.Errorf("invalid configuration: %w", err))
	}
	return r.run(l, acc, kind, config.place, transformer)
}
