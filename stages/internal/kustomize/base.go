package kustomize

import (
	"slices"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// builtBase is what the build of a base has added to a render. It is immutable.
type builtBase struct {
	reads       filetree.Reads
	fingerprint filetree.Fingerprint
	// folders are the base's folder and those that it includes. depth is how deeply they nest.
	folders []string
	depth   int

	acc *accumulator
	// steps list only the inclusions below the base. The inclusions above it differ between runs.
	steps []stages.Step
	// idCount is how many object ids the build used.
	idCount stages.ObjectID
	size    int
}

// openedFolder is a base or a component that a render has opened.
type openedFolder struct {
	dir   string
	depth int
}

// base builds the base at entry, or reuses a cached build. Both leave the same trace.
func (r *Render) base(parent *level, entry string, inclusion stages.Inclusion) (*accumulator, error) {
	acc := &accumulator{first: r.nextID}
	// The cache does not cover custom schemas, remotes or dry runs.
	cacheable := r.bases != nil && !r.ownsSchema && r.deferredErr == nil && len(r.tree.Remotes.Pins) == 0
	if !cacheable {
		return acc, r.include(parent, acc, entry, inclusion)
	}
	key := baseKey{dir: inclusion.Dir, decrypts: r.open != nil}
	if origin := parent.originOf(entry); origin != nil {
		key.hasOrigin = true
		key.origin = *origin
	}
	if built := r.bases.take(key, func(built *builtBase) bool { return r.canReuse(built, parent) }); built != nil {
		return r.reuse(built, append(slices.Clone(parent.within), inclusion)), nil
	}
	readsBefore := *r.reads
	stepsBefore := len(r.trace.Steps)
	openedBefore := len(r.openedFolders)
	decryptedBefore := r.decrypted
	if err := r.include(parent, acc, entry, inclusion); err != nil || r.deferredErr != nil || r.decrypted != decryptedBefore {
		return acc, err // a decrypted base is not cached, since another run may lack the key
	}
	built := &builtBase{reads: r.reads.Since(readsBefore), acc: acc, steps: slices.Clone(r.trace.Steps[stepsBefore:]), idCount: r.nextID - acc.first}
	for i, step := range built.steps {
		built.steps[i].Within = slices.Clone(step.Within[len(parent.within)+1:])
	}
	for _, opened := range r.openedFolders[openedBefore:] {
		built.folders = append(built.folders, opened.dir)
		built.depth = max(built.depth, opened.depth-len(parent.within))
	}
	built.size = built.estimateSize()
	if built.size <= maxFolderSize {
		built.fingerprint = built.reads.Fingerprint(r.tree)
		built.acc = acc.copyFrom(acc.first)
		r.bases.add(key, built)
	}
	return acc, nil
}

// canReuse reports whether building the base below parent would succeed, with the same result as the cached build.
func (r *Render) canReuse(built *builtBase, parent *level) bool {
	withinLimits := len(parent.within)+built.depth <= MaxNesting && r.nextID+built.idCount <= MaxObjects &&
		len(r.openedFolders)+len(built.folders) <= MaxInclusions
	return withinLimits &&
		!slices.ContainsFunc(built.folders, func(dir string) bool { return checkCycle(parent, dir, "") != nil }) &&
		built.reads.Fingerprint(r.tree) == built.fingerprint
}

// reuse adds a cached build to the trace as if this render had done it, below the inclusions within.
func (r *Render) reuse(built *builtBase, within []stages.Inclusion) *accumulator {
	shift := r.nextID - built.acc.first
	for _, step := range built.steps {
		step.Within = slices.Concat(within, step.Within)
		step.Sees += shift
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
		r.openedFolders = append(r.openedFolders, openedFolder{dir, len(within) - 1 + built.depth})
	}
	r.reads.Add(built.reads)
	acc := built.acc.copyFrom(r.nextID)
	r.nextID += built.idCount
	return acc
}

// copyFrom returns a copy of the accumulator whose ids start at first. Snapshots are immutable, so the copy shares them.
func (acc *accumulator) copyFrom(first stages.ObjectID) *accumulator {
	copied := &accumulator{first: first, specs: acc.specs, vars: slices.Clone(acc.vars)}
	shift := first - acc.first
	nodes := copier{}
	for _, o := range acc.objects {
		clone := *o
		clone.id = o.id + shift
		clone.res = &resource.Resource{RNode: *yaml.NewRNode(nodes.copy(o.res.YNode()))}
		copied.objects = append(copied.objects, &clone)
	}
	for i, v := range copied.vars {
		if v.Object != nil {
			copied.vars[i].Object = new(*v.Object + shift)
		}
	}
	return copied
}

// copier copies nodes, and keeps a node shared if several fields share it. See [draftNode.Same].
type copier map[*yaml.Node]*yaml.Node

func (c copier) copy(node *yaml.Node) *yaml.Node {
	if c[node] != nil {
		return c[node]
	}
	clone := new(*node)
	c[node] = clone
	clone.Content = slices.Clone(node.Content)
	for i, child := range node.Content {
		clone.Content[i] = c.copy(child)
	}
	return clone
}
