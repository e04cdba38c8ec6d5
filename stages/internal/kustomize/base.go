package kustomize

import (
	"slices"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// builtBase is what building a base has added to a render. It is never changed.
type builtBase struct {
	reads   filetree.Reads
	answers filetree.Fingerprint
	// folders are the base's own and those that it includes, and depth is how deep they nest.
	folders []string
	depth   int

	pile *pile
	// steps have only the inclusions below the base: those above it are one run's own.
	steps []stages.Step
	// made is how many ids it used up.
	made   stages.ObjectID
	weight int
}

// opening is a base or a component that a render has opened.
type opening struct {
	dir   string
	depth int
}

// base runs the base at entry in full, or takes over an earlier run of it, which leaves the same record.
func (r *Render) base(parent *level, entry string, inclusion stages.Inclusion) (*pile, error) {
	p := &pile{first: r.nextID}
	// A custom schema and remotes bear on a build too, and a doomed one is only rehearsed.
	if r.bases == nil || r.alone || r.doom != nil || len(r.tree.Remotes.Pins) > 0 {
		return p, r.include(parent, p, entry, inclusion)
	}
	key := baseKey{dir: inclusion.Dir, decrypts: r.open != nil}
	if origin := parent.originOf(entry); origin != nil {
		key.hasOrigin, key.origin = true, *origin
	}
	if built := r.bases.take(key, func(built *builtBase) bool { return r.fits(built, parent) }); built != nil {
		return r.adopt(built, append(slices.Clone(parent.within), inclusion)), nil
	}
	reads, steps, openings, decrypted := *r.reads, len(r.trace.Steps), len(r.openings), r.decrypted
	if err := r.include(parent, p, entry, inclusion); err != nil || r.doom != nil || r.decrypted != decrypted {
		return p, err // what one run has decrypted, another may have no key for
	}
	built := &builtBase{reads: r.reads.Since(reads), pile: p, steps: slices.Clone(r.trace.Steps[steps:]), made: r.nextID - p.first}
	for i, step := range built.steps {
		built.steps[i].Within = slices.Clone(step.Within[len(parent.within)+1:])
	}
	for _, opened := range r.openings[openings:] {
		built.folders, built.depth = append(built.folders, opened.dir), max(built.depth, opened.depth-len(parent.within))
	}
	if built.weight = built.weigh(); built.weight <= folderWeight {
		built.answers, built.pile = built.reads.Answers(r.tree), p.copyFrom(p.first)
		r.bases.add(key, built)
	}
	return p, nil
}

// fits reports whether building the base below parent would succeed, and give just that.
func (r *Render) fits(built *builtBase, parent *level) bool {
	return len(parent.within)+built.depth <= MaxNesting && r.nextID+built.made <= MaxObjects &&
		!slices.ContainsFunc(built.folders, func(dir string) bool { return checkCycle(parent, dir, "") != nil }) &&
		built.reads.Answers(r.tree) == built.answers
}

// adopt records a build as if this render had done it, at the end of the inclusions within.
func (r *Render) adopt(built *builtBase, within []stages.Inclusion) *pile {
	shift := r.nextID - built.pile.first
	for _, step := range built.steps {
		step.Within, step.Sees = slices.Concat(within, step.Within), step.Sees+shift
		step.Effects = slices.Clone(step.Effects)
		for i := range step.Effects {
			step.Effects[i].Object += shift
		}
		if step.Patch != nil {
			step.Patch = new(*step.Patch)
			step.Patch.Matched = slices.Clone(step.Patch.Matched)
			for i := range step.Patch.Matched {
				step.Patch.Matched[i] += shift
			}
		}
		r.trace.Steps = append(r.trace.Steps, step)
	}
	for _, dir := range built.folders {
		r.openings = append(r.openings, opening{dir, len(within) - 1 + built.depth})
	}
	r.reads.Add(built.reads)
	p := built.pile.copyFrom(r.nextID)
	r.nextID += built.made
	return p
}

// copyFrom returns a copy of p whose ids start at first. Snapshots are shared, since none is ever changed.
func (p *pile) copyFrom(first stages.ObjectID) *pile {
	copied, shift, nodes := &pile{first: first, specs: p.specs, vars: slices.Clone(p.vars)}, first-p.first, copier{}
	for _, o := range p.objects {
		twin := *o
		twin.id, twin.res = o.id+shift, &resource.Resource{RNode: *yaml.NewRNode(nodes.copy(o.res.YNode()))}
		copied.objects = append(copied.objects, &twin)
	}
	for i, v := range copied.vars {
		if v.Object != nil {
			copied.vars[i].Object = new(*v.Object + shift)
		}
	}
	return copied
}

// copier copies nodes so that one which stands in several fields still does. See [draftNode.Same].
type copier map[*yaml.Node]*yaml.Node

func (c copier) copy(node *yaml.Node) *yaml.Node {
	if c[node] != nil {
		return c[node]
	}
	twin := new(*node)
	c[node], twin.Content = twin, slices.Clone(node.Content)
	for i, child := range node.Content {
		twin.Content[i] = c.copy(child)
	}
	return twin
}
