package kustomize

import (
	"errors"
	"fmt"

	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

var errNoHelm = errors.New("kustomize's Helm support is off, as in Flux: use a HelmRelease")

// generate runs configMapGenerator, secretGenerator and generators, in that order.
func (r *Render) generate(l *level, acc *accumulator) error {
	k := &l.Kustomization
	for i, args := range k.ConfigMapGenerator {
		args.Options = types.MergeGlobalOptionsIntoLocal(args.Options, k.GeneratorOptions)
		if err := r.runGenerator(l, acc, l.builtin(configMapGenerator, l.entry("configMapGenerator", i), args)); err != nil {
			return err
		}
	}
	for i, args := range k.SecretGenerator {
		args.Options = types.MergeGlobalOptionsIntoLocal(args.Options, k.GeneratorOptions)
		config := l.builtin(secretGenerator, l.entry("secretGenerator", i), args)
		config.secretFormats = secretFormats(args)
		if err := r.runGenerator(l, acc, config); err != nil {
			return err
		}
	}
	if len(k.HelmCharts) > 0 {
		return l.place("helmCharts").wrap(errNoHelm)
	}
	return r.eachPlugin(l, "generators", k.Generators, func(config pluginConfig) error { return r.runGenerator(l, acc, config) })
}

func (r *Render) runGenerator(l *level, acc *accumulator, config pluginConfig) error {
	s := r.begin(l, acc, stages.StepGenerator, config.place)
	return r.end(s, catchPanic(func() error {
		generated, err := r.generated(l, config)
		if err != nil {
			return err
		}
		if err := generated.AddOriginAnnotation(config.origin); err != nil {
			return err
		}
		for _, res := range generated.Resources() {
			if err := r.absorbGenerated(s, res, config.place.At.Path()); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (r *Render) generated(l *level, config pluginConfig) (resmap.ResMap, error) {
	generator, err := newGenerator(config.kind)
	if err != nil {
		return nil, err
	}
	if err := r.configurePlugin(l, generator, config); err != nil {
		return nil, err
	}
	generated, err := generator.Generate()
	if err != nil && config.kind == secretGenerator {
		err = withoutSecrets(err)
	}
	return generated, err
}

// absorbGenerated adds a generated object, or merges it into the existing object of that name.
func (r *Render) absorbGenerated(s *step, res *resource.Resource, file string) error {
	id := res.CurId()
	name := kubeobj.ObjectName(res.GetKind(), res.GetNamespace(), res.GetName())
	existing := filter(s.acc.objects, func(o *object) bool { return o.key.version == id.Version && o.matchesAnyID(id.Equals) })
	merging := res.Behavior() == types.BehaviorMerge || res.Behavior() == types.BehaviorReplace
	switch {
	case len(existing) == 0 && merging:
		return fmt.Errorf("behavior is %s, but the build has no %s", res.Behavior(), name)
	case len(existing) == 0:
		return r.create(s, res, file)
	case len(existing) > 1:
		return fmt.Errorf("%s could mean %s or %s", name, existing[0], existing[1])
	case !merging:
		return fmt.Errorf("%s is already in the build, from %s: set behavior to merge or replace", name, existing[0].file)
	}
	return r.observe(s, existing, func() error {
		m := asResMap(existing...)
		err := m.AbsorbAll(r.factory.FromResource(res))
		existing[0].res = m.GetByIndex(0)
		return err
	})
}
