package kustomize

import (
	"fmt"

	"sigs.k8s.io/kustomize/api/resource"

	"github.com/sluice-gitops/sluice/stages"
)

// MaxNesting bounds how deep bases and components go.
const MaxNesting = 100

// MaxInclusions bounds how often one run includes a base or a component. A diamond of bases doubles that at each level.
const MaxInclusions = 10_000

// accumulate loads a kustomization's resources, generators and components into acc.
func (r *Render) accumulate(l *level, acc *accumulator) error {
	k := &l.Kustomization
	if err := r.checkObjectCount(l); err != nil {
		return err
	}
	for i, entry := range k.Resources {
		if err := r.addResource(l, acc, entry, l.entry("resources", i)); err != nil {
			return err
		}
	}
	if err := r.configure(l, acc); err != nil {
		return err
	}
	if err := r.generate(l, acc); err != nil {
		return err
	}
	for i, entry := range k.Components {
		at := l.entry("components", i)
		if err := at.wrap(r.addComponent(l, acc, entry, at)); err != nil {
			return err
		}
	}
	return nil
}

// include runs the whole base or component at entry on acc.
func (r *Render) include(parent *level, acc *accumulator, entry string, inclusion stages.Inclusion) error {
	if !r.tree.HasFolder(inclusion.Dir) {
		return r.tree.Missing(inclusion.Dir)
	}
	if len(parent.within) >= MaxNesting {
		return fmt.Errorf("bases and components may nest %d deep at most", MaxNesting)
	}
	if len(r.openedFolders) >= MaxInclusions {
		return fmt.Errorf("a run may include bases and components %d times at most%.0w", MaxInclusions, errTooLarge)
	}
	l, err := r.openLevel(parent, entry, inclusion)
	if err != nil {
		return err
	}
	r.openedFolders = append(r.openedFolders, openedFolder{l.Dir, len(l.within)})
	for _, phase := range []func(*level, *accumulator) error{r.accumulate, r.patch, r.transform} {
		if err := phase(l, acc); err != nil {
			return err
		}
	}
	return nil
}

func (r *Render) addResource(l *level, acc *accumulator, entry string, at place) error {
	name, err := r.loader(l).resource(entry)
	if err != nil {
		return at.wrap(err)
	}
	if r.tree.HasFile(name) {
		s := r.begin(l, acc, stages.StepResource, at)
		s.File = name
		return r.end(s, r.loadFile(s, l, entry))
	}
	base, err := r.base(l, entry, stages.Inclusion{Dir: name, At: at.At})
	if err != nil {
		return at.wrap(err)
	}
	return at.wrap(acc.absorb(base))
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

// addComponent runs a component on the objects that its parent has accumulated so far.
func (r *Render) addComponent(l *level, acc *accumulator, entry string, at place) error {
	dir, err := r.loader(l).folder(entry)
	if err != nil {
		return err
	}
	if r.tree.HasFile(dir) {
		return fmt.Errorf("%s is a file, and a component is a folder", dir)
	}
	if err := r.include(l, acc, entry, stages.Inclusion{Dir: dir, At: at.At, Component: true}); err != nil {
		return err
	}
	acc.specs, err = inherit(nil, acc.specs)
	if err != nil {
		return err
	}
	return acc.checkUnique()
}
