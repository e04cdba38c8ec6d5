package kustomize

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// object is a resource and what we know of it. That is kept beside it, since
// an annotation would be visible to patches and change their result.
type object struct {
	id   stages.ObjectID
	file string
	part Part
	res  *resource.Resource
	// key and seen are its identity and content as last recorded.
	key  objectKey
	seen map[string]any
}

// objectKey is equal for objects that kustomize takes for the same.
type objectKey struct{ group, version, kind, namespace, name string }

func keyOf(res *resource.Resource) objectKey {
	id := res.CurId()
	return objectKey{id.Group, id.Version, id.Kind, id.EffectiveNamespace(), id.Name}
}

func (o *object) String() string {
	if o.res.IsNilOrEmpty() {
		return kubeobj.ObjectName(o.key.kind, "", o.key.name)
	}
	return kubeobj.ObjectName(o.res.GetKind(), o.res.GetNamespace(), o.res.GetName())
}

// hasHad reports whether the object's id, now or earlier, satisfies matches.
func (o *object) hasHad(matches func(resid.ResId) bool) bool {
	return matches(o.res.CurId()) || slices.ContainsFunc(o.res.PrevIds(), matches)
}

// pile is what one kustomization has gathered.
type pile struct {
	// first is the lowest id that an object of this pile can have.
	first   stages.ObjectID
	objects []*object
	// specs is nil while only the defaults apply.
	specs *fieldSpecs
	vars  []boundVar
	// index finds objects by key. It is nil after a change of keys.
	index map[objectKey]*object
}

func (p *pile) add(o *object) error {
	if p.index == nil {
		p.index = make(map[objectKey]*object, len(p.objects))
		for _, known := range p.objects {
			p.index[known.key] = known
		}
	}
	if twin := p.index[o.key]; twin != nil {
		return fmt.Errorf("duplicate object: %s from %s is already in the build, from %s", o, o.file, twin.file)
	}
	p.index[o.key], p.objects = o, append(p.objects, o)
	return nil
}

// checkUnique fails if a step has given two objects one identity.
func (p *pile) checkUnique() error {
	known := make(map[objectKey]*object, len(p.objects))
	for _, o := range p.objects {
		if twin := known[o.key]; twin != nil {
			return fmt.Errorf("two objects end up as %s: one from %s, one from %s", o, twin.file, o.file)
		}
		known[o.key] = o
	}
	return nil
}

// absorb takes over what a base has gathered.
func (p *pile) absorb(base *pile) (err error) {
	for _, o := range base.objects {
		if err := p.add(o); err != nil {
			return err
		}
	}
	for _, v := range base.vars {
		if err := p.addVar(v); err != nil {
			return err
		}
	}
	p.specs, err = inherit(p.specs, base.specs)
	return err
}

// byID returns the objects that have, or once had, an id that satisfies matches.
func (p *pile) byID(matches func(resid.ResId) bool) []*object {
	return keep(p.objects, func(o *object) bool { return o.hasHad(matches) })
}

func keep(objects []*object, wanted func(*object) bool) []*object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !wanted(o) })
}

func ids(objects []*object) []stages.ObjectID {
	numbers := make([]stages.ObjectID, len(objects))
	for i, o := range objects {
		numbers[i] = o.id
	}
	return numbers
}

// view returns a ResMap over the nodes of objects, in linear time: ResMap.Append
// is quadratic. Its Resources are new, and share their YAML nodes with ours.
func view(objects ...*object) resmap.ResMap {
	nodes := make([]*yaml.RNode, len(objects))
	for i, o := range objects {
		nodes[i] = &o.res.RNode
	}
	m := resmap.New()
	_ = m.ApplyFilter(kio.FilterFunc(func([]*yaml.RNode) ([]*yaml.RNode, error) { return nodes, nil })) // fails only if the filter does
	return m
}

// transformTogether hands objects to a transformer in one ResMap.
func transformTogether(transformer resmap.Transformer, objects ...*object) error {
	m := view(objects...)
	for i, res := range m.Resources() {
		objects[i].res = res // a transformer may swap or empty a Resource's node
	}
	return transformer.Transform(m)
}

// transformEach hands objects to a transformer one by one, so that an error names its object.
func transformEach(transformer resmap.Transformer, objects []*object) error {
	for _, o := range objects {
		name := o.String()
		if err := guarded(func() error { return transformTogether(transformer, o) }); err != nil {
			return fmt.Errorf("%s (%s): %w", name, o.file, err)
		}
	}
	return nil
}
