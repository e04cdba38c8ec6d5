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

// MaxNesting bounds how deep bases and components go.
const MaxNesting = 100

// gather loads a kustomization's resources, generators and components into p.
func (r *Render) gather(l *level, p *pile) error {
	k := &l.Kustomization
	for i, entry := range k.Resources {
		if err := r.addResource(l, p, entry, l.entry("resources", i)); err != nil {
			return err
		}
	}
	if err := r.configure(l, p); err != nil {
		return err
	}
	if err := r.generate(l, p); err != nil {
		return err
	}
	for i, entry := range k.Components {
		at := l.entry("components", i)
		if err := at.wrap(r.addComponent(l, p, entry, at)); err != nil {
			return err
		}
	}
	return nil
}

// include runs the base or component at entry in full, on p.
func (r *Render) include(parent *level, p *pile, entry string, inclusion stages.Inclusion) error {
	if !r.tree.HasFolder(inclusion.Dir) {
		return r.tree.Missing(inclusion.Dir)
	}
	if len(parent.within) >= MaxNesting {
		return fmt.Errorf("bases and components may nest %d deep at most", MaxNesting)
	}
	l, err := r.openLevel(parent, entry, inclusion)
	if err != nil {
		return err
	}
	r.openings = append(r.openings, opening{l.Dir, len(l.within)})
	for _, phase := range []func(*level, *pile) error{r.gather, r.patch, r.transform} {
		if err := phase(l, p); err != nil {
			return err
		}
	}
	return nil
}

func (r *Render) addResource(l *level, p *pile, entry string, at place) error {
	name, err := r.loader(l).resource(entry)
	if err != nil {
		return at.wrap(err)
	}
	if r.tree.HasFile(name) {
		s := r.begin(l, p, stages.StepResource, at)
		s.File = name
		return r.end(s, r.loadFile(s, l, entry))
	}
	base, err := r.base(l, entry, stages.Inclusion{Dir: name, At: at.At})
	if err != nil {
		return at.wrap(err)
	}
	return at.wrap(p.absorb(base))
}

func (r *Render) loadFile(s *step, l *level, entry string) error {
	text, err := r.readText(s.File)
	if err != nil {
		return err
	}
	resources, err := r.parseFile(s.File, text)
	if err != nil {
		return err
	}
	return r.createAll(s, resources, l.originOf(entry))
}

func (l *level) originOf(entry string) *resource.Origin {
	if l.Origin == nil {
		return nil
	}
	return l.Origin.Append(entry)
}

func (r *Render) createAll(s *step, resources []*resource.Resource, origin *resource.Origin) error {
	for _, res := range resources {
		if origin != nil {
			if err := res.SetOrigin(origin); err != nil {
				return err
			}
		}
		if err := r.create(s, res, s.File); err != nil {
			return err
		}
	}
	return nil
}

// addComponent lets a component work on what its parent has gathered so far.
func (r *Render) addComponent(l *level, p *pile, entry string, at place) error {
	dir, err := r.loader(l).folder(entry)
	if err != nil {
		return err
	}
	if r.tree.HasFile(dir) {
		return fmt.Errorf("%s is a file, and a component is a folder", dir)
	}
	if err := r.include(l, p, entry, stages.Inclusion{Dir: dir, At: at.At, Component: true}); err != nil {
		return err
	}
	if p.specs, err = inherit(nil, p.specs); err != nil {
		return err
	}
	return p.checkUnique()
}

// generate runs configMapGenerator, secretGenerator and generators, in that order.
func (r *Render) generate(l *level, p *pile) error {
	k := &l.Kustomization
	for i, args := range k.ConfigMapGenerator {
		args.Options = types.MergeGlobalOptionsIntoLocal(args.Options, k.GeneratorOptions)
		if err := r.runGenerator(l, p, l.builtin(configMapGenerator, l.entry("configMapGenerator", i), args)); err != nil {
			return err
		}
	}
	for i, args := range k.SecretGenerator {
		args.Options = types.MergeGlobalOptionsIntoLocal(args.Options, k.GeneratorOptions)
		config := l.builtin(secretGenerator, l.entry("secretGenerator", i), args)
		config.secretFormats = secretFormats(args)
		if err := r.runGenerator(l, p, config); err != nil {
			return err
		}
	}
	if len(k.HelmCharts) > 0 {
		return l.place("helmCharts").wrap(errNoHelm)
	}
	return r.eachPlugin(l, "generators", k.Generators, func(config pluginConfig) error { return r.runGenerator(l, p, config) })
}

var errNoHelm = errors.New("kustomize's Helm support is off, as in Flux: use a HelmRelease")

func (r *Render) runGenerator(l *level, p *pile, config pluginConfig) error {
	s := r.begin(l, p, stages.StepGenerator, config.place)
	return r.end(s, guarded(func() error {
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

// absorbGenerated adds a generated object, or merges it into the one that it names.
func (r *Render) absorbGenerated(s *step, res *resource.Resource, file string) error {
	id, name := res.CurId(), kubeobj.ObjectName(res.GetKind(), res.GetNamespace(), res.GetName())
	existing := keep(s.pile.objects, func(o *object) bool { return o.key.version == id.Version && o.hasHad(id.Equals) })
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
		m := view(existing...)
		err := m.AbsorbAll(r.factory.FromResource(res))
		existing[0].res = m.GetByIndex(0)
		return err
	})
}
