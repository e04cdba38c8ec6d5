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

// object is a resource with the driver's data about it. That data is not in an annotation, which
// patches could see and be affected by.
type object struct {
	id   stages.ObjectID
	file string
	part Part
	res  *resource.Resource
	// key and seen are the object's identity and content when a step last recorded them.
	key  objectKey
	seen map[string]any
}

// objectKey is equal for objects that kustomize treats as the same.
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

// matchesAnyID reports whether the object's current id, or any previous id, satisfies matches.
func (o *object) matchesAnyID(matches func(resid.ResId) bool) bool {
	return matches(o.res.CurId()) || slices.ContainsFunc(o.res.PrevIds(), matches)
}

// accumulator holds the objects, field specs and vars that one kustomization has accumulated.
type accumulator struct {
	// first is the lowest id that an object in this accumulator can have.
	first   stages.ObjectID
	objects []*object
	// specs is nil while only the defaults apply.
	specs *fieldSpecs
	vars  []boundVar
	// index finds objects by key. It is nil after a change of keys.
	index map[objectKey]*object
}

func (acc *accumulator) add(o *object) error {
	if acc.index == nil {
		acc.index = make(map[objectKey]*object, len(acc.objects))
		for _, known := range acc.objects {
			acc.index[known.key] = known
		}
	}
	if duplicate := acc.index[o.key]; duplicate != nil {
		return fmt.Errorf("duplicate object: %s from %s is already in the build, from %s", o, o.file, duplicate.file)
	}
	acc.index[o.key] = o
	acc.objects = append(acc.objects, o)
	return nil
}

// checkUnique fails if a step has given two objects one identity.
func (acc *accumulator) checkUnique() error {
	known := make(map[objectKey]*object, len(acc.objects))
	for _, o := range acc.objects {
		if duplicate := known[o.key]; duplicate != nil {
			return fmt.Errorf("two objects end up as %s: one from %s, one from %s", o, duplicate.file, o.file)
		}
		known[o.key] = o
	}
	return nil
}

// absorb adds all that a base has accumulated.
func (acc *accumulator) absorb(base *accumulator) (err error) {
	for _, o := range base.objects {
		if err := acc.add(o); err != nil {
			return err
		}
	}
	for _, v := range base.vars {
		if err := acc.addVar(v); err != nil {
			return err
		}
	}
	acc.specs, err = inherit(acc.specs, base.specs)
	return err
}

// byID returns the objects that have, or once had, an id that satisfies matches.
func (acc *accumulator) byID(matches func(resid.ResId) bool) []*object {
	return filter(acc.objects, func(o *object) bool { return o.matchesAnyID(matches) })
}

func filter(objects []*object, wanted func(*object) bool) []*object {
	return slices.DeleteFunc(slices.Clone(objects), func(o *object) bool { return !wanted(o) })
}

func ids(objects []*object) []stages.ObjectID {
	numbers := make([]stages.ObjectID, len(objects))
	for i, o := range objects {
		numbers[i] = o.id
	}
	return numbers
}

// asResMap returns a ResMap of objects in linear time, where ResMap.Append would be quadratic. Its
// Resources are new, but share their YAML nodes with the objects.
func asResMap(objects ...*object) resmap.ResMap {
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
	m := asResMap(objects...)
	for i, res := range m.Resources() {
		objects[i].res = res // a transformer may swap or empty a Resource's node
	}
	return transformer.Transform(m)
}

// transformEach hands objects to a transformer one by one, so that an error names its object.
func transformEach(transformer resmap.Transformer, objects []*object) error {
	for _, o := range objects {
		name := o.String()
		if err := catchPanic(func() error { return transformTogether(transformer, o) }); err != nil {
			return fmt.Errorf("%s (%s): %w", name, o.file, err)
		}
	}
	return nil
}
