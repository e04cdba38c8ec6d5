package preview

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// MaxDepth bounds how deep Kustomizations nest.
	MaxDepth = 32
	// MaxRuns bounds the Kustomizations of one render.
	MaxRuns = 20_000
	// maxRenders stops a Kustomization whose output keeps changing its own inputs.
	maxRenders = 8
)

// walk is one call of Render.
type walk struct {
	Options
	previewer *Previewer
	results   map[bus.Key]*result

	mu      sync.Mutex
	fetches map[string]fetch
}

// inputs is all that decides a run's output.
type inputs struct {
	source    source
	spec      stages.Spec
	variables stages.Variables
	// chart is nil for a HelmRelease whose source is the chart itself.
	chart  *chart
	values []stages.ValuesText
}

// result is a Kustomization's newest render.
type result struct {
	inputs  inputs
	run     *provenance.Run
	renders int
}

// survey lists the Kustomizations that the renders so far lead to, parents
// first, and works out the inputs of each.
func (w *walk) survey() []*node {
	top := &node{key: bus.Key{Cluster: store.LocalCluster, Kind: store.FolderKind, Namespace: Checkout, Name: Checkout}}
	nodes, known := w.descend(top)
	if i := slices.IndexFunc(nodes, func(n *node) bool {
		return n.parent == top && n.member == nil && !n.isRelease() && w.rendersPath(n, known)
	}); i >= 0 {
		// From here on, the Kustomization that renders the path stands in for the plain run.
		self := w.asSelfRendered(nodes[i])
		if result := w.results[self.key]; result == nil || result.run.Objects != nil {
			nodes, known = w.descend(self)
		} else {
			nodes = slices.Delete(nodes, 0, 1) // it failed, and its siblings go on
		}
	}
	for _, n := range nodes {
		w.resolve(n, known)
	}
	return nodes
}

func (w *walk) rendersPath(n *node, known catalog) bool {
	if path.Clean(strings.TrimLeft(n.inputs.spec.Kustomization.Path, "/")) != path.Clean(w.Path) {
		return false
	}
	w.resolve(n, known)
	return n.problem == "" && n.inputs.source.name == Checkout
}

// asSelfRendered returns n with no parent, and as its own last render defines it.
func (w *walk) asSelfRendered(n *node) *node {
	self := &node{key: n.key, declared: n.declared}
	for _, child := range w.children(self) {
		if child.key == self.key {
			self.declared = child.declared
		}
	}
	self.decode()
	return self
}

func (w *walk) descend(top *node) ([]*node, catalog) {
	var nodes []*node
	known, seen := catalog{}, map[bus.Key]bool{top.key: true}
	var visit func(*node)
	visit = func(n *node) {
		nodes = append(nodes, n)
		if n.depth() > MaxDepth || len(nodes) > MaxRuns {
			n.problem = n.blame("", fmt.Errorf("Flux Kustomizations may nest %d deep, and number %d, at most", MaxDepth, MaxRuns))
		}
		if result := w.results[n.key]; result != nil && n.problem == "" {
			known.add(n.destination(), result.run)
		}
		var fresh []*node
		for _, child := range w.children(n) {
			if chain := n.chainFrom(child.key); len(chain) > 1 {
				n.problem = child.blame("", fmt.Errorf("cycle of Kustomizations: %s → %s", strings.Join(chain, " → "), child.name()))
			} else if !seen[child.key] {
				seen[child.key], fresh = true, append(fresh, child)
			}
		}
		for _, child := range fresh {
			visit(child)
		}
	}
	visit(top)
	// Members come last, since any run may render their cluster's Secret.
	for i := 0; i < len(nodes); i++ { //nolint:intrange // visit adds to nodes
		for _, member := range w.members(nodes[i], known) {
			if !seen[member.key] {
				seen[member.key] = true
				visit(member)
			}
		}
	}
	return nodes, known
}

// children returns the Flux Kustomizations, and if asked the HelmReleases, in the newest render of n.
func (w *walk) children(n *node) []*node {
	result := w.results[n.key]
	if result == nil || n.problem != "" {
		return nil
	}
	var children []*node
	for _, object := range result.run.Rendered() {
		if kubeobj.IsFluxKustomization(object.Final) || w.Charts && kubeobj.IsHelmRelease(object.Final) {
			children = append(children, newChild(n, object))
		}
	}
	return children
}

// due returns the nodes whose inputs differ from those last rendered. Those that
// lack an input wait for the rest, which may yet render it.
func (w *walk) due(nodes []*node) []*node {
	var sure, guessed []*node
	for _, n := range nodes {
		result := w.results[n.key]
		switch {
		case n.problem != "" || n.skipped || result != nil && reflect.DeepEqual(result.inputs, n.inputs):
		case result != nil && result.renders >= maxRenders:
			n.problem = n.blame("", fmt.Errorf("it does not settle: after %d renders, its output still changes its own spec, source or variables", maxRenders))
		case n.guessed:
			guessed = append(guessed, n)
		default:
			sure = append(sure, n)
		}
	}
	if len(sure) > 0 {
		return sure
	}
	return guessed
}

func (w *walk) runs(nodes []*node) []*provenance.Run {
	refuseDependencyCycles(nodes)
	runs := make([]*provenance.Run, len(nodes))
	runOf := map[*node]*provenance.Run{}
	for i, n := range nodes {
		run := n.newRun()
		run.Error, run.Skipped = n.problem, n.skipped
		if result := w.results[n.key]; result != nil && n.problem == "" && !n.skipped {
			run = result.run
			run.Name = n.name()
		}
		run.Parent, run.Notes = runOf[n.parent], slices.Concat(n.notes, n.fleetNotes, run.Notes)
		if run.Cluster = n.destination(); run.Cluster == store.LocalCluster {
			run.Cluster = ""
		}
		runs[i], runOf[n] = run, run
	}
	return runs
}

// refuseDependencyCycles fails the Kustomizations that would wait for one another for ever.
func refuseDependencyCycles(nodes []*node) {
	byKey := map[bus.Key]*node{}
	for _, n := range nodes {
		byKey[n.key] = n
	}
	visited := map[*node]bool{}
	var visit func(n *node, trail []*node)
	visit = func(n *node, trail []*node) {
		if start := slices.Index(trail, n); start >= 0 {
			var names []string
			for _, member := range append(trail[start:], n) {
				names = append(names, member.label())
			}
			for _, member := range trail[start:] {
				member.problem = member.blame("/spec/dependsOn", fmt.Errorf("cycle of dependencies: %s", strings.Join(names, " → ")))
			}
		}
		if n == nil || visited[n] {
			return
		}
		visited[n] = true
		for _, key := range n.dependencies() {
			visit(byKey[key], append(slices.Clone(trail), n))
		}
	}
	for _, n := range nodes {
		visit(n, nil)
	}
}
