package preview

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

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
	// MaxRecursive bounds the Kustomizations that render the same folder as one above them. Each may make more.
	MaxRecursive = 64
	// maxRenders stops a Kustomization whose output keeps changing its own inputs.
	maxRenders = 8
)

// walk is one render of one cluster.
type walk struct {
	Options
	*Batch
	results  map[bus.Key]*result
	clusters clusterNames
	// root, if set, is the Kustomization that replaces the first run whatever its path is.
	root bus.Key
	// upstream is the URL of the repository that the checkout is taken to be a fork of, or "".
	upstream string
	// tooMany and tooRecursive say that the walk has passed MaxRuns or MaxRecursive in some round.
	tooMany, tooRecursive bool

	// copies has the [provenance.Run.Copies] of each generated source. The batch's mutex guards it.
	copies map[string]map[string]stages.Position
}

// result is a Kustomization's newest render.
type result struct {
	inputs  inputs
	run     *provenance.Run
	renders int
}

// discover lists the Kustomizations that the renders so far lead to, parents
// first, and works out the inputs of each.
func (w *walk) discover() []*node {
	top := &node{key: bus.Key{Cluster: store.LocalCluster, Kind: store.FolderKind, Namespace: Checkout, Name: Checkout}}
	nodes, known := w.collect(top)
	if w.upstream == "" {
		w.upstream = w.findUpstream(nodes, known)
	}
	if owner := w.resolvePathOwner(nodes, known); owner != nil {
		// From here on, the Kustomization that renders the path stands in for the plain run.
		self := w.asSelfRendered(owner)
		if result := w.results[self.key]; result == nil || result.run.Objects != nil {
			nodes, known = w.collect(self)
		} else {
			nodes = slices.Delete(nodes, 0, 1) // the owner failed, but its siblings are still rendered
		}
	}
	for _, n := range nodes {
		w.resolve(n, known)
	}
	return nodes
}

// resolvePathOwner returns the child of the top folder that renders Options.Path itself, or nil.
// It resolves the inputs of each candidate, to learn its source.
func (w *walk) resolvePathOwner(nodes []*node, known catalog) *node {
	for _, n := range nodes {
		ownsPath := n.path() == path.Clean(w.Path) || n.key == w.root
		if n.parent != nodes[0] || !n.isKustomization() || !ownsPath {
			continue
		}
		w.resolve(n, known)
		if n.problem == "" && n.inputs.source.name == Checkout {
			return n
		}
	}
	return nil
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

// collect lists top and the nodes below it, parents first, and the objects that they can refer to.
func (w *walk) collect(top *node) ([]*node, catalog) {
	var nodes []*node
	known := catalog{}
	byKey := map[bus.Key]*node{top.key: top}
	recursive := 0
	var visit func(*node)
	visit = func(n *node) {
		nodes = append(nodes, n)
		if n.isRecursive() {
			recursive++
		}
		w.tooMany = w.tooMany || len(nodes) > MaxRuns
		w.tooRecursive = w.tooRecursive || recursive > MaxRecursive
		if err := w.checkLimits(n); err != nil {
			n.problem = n.errorAt("", err)
		}
		if result := w.results[n.key]; result != nil && n.problem == "" {
			known.add(w.destination(n), result.run)
		}
		var fresh []*node
		for _, child := range w.children(n) {
			if byKey[child.key] == nil {
				byKey[child.key] = child
				fresh = append(fresh, child)
			} else if err := nestingCycle(n, child, byKey); err != nil {
				n.problem = child.errorAt("", err)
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
			if byKey[member.key] == nil {
				byKey[member.key] = member
				visit(member)
			}
		}
	}
	return nodes, known
}

// checkLimits lets nothing new start once a limit is passed, or each round would render as much again.
func (w *walk) checkLimits(n *node) error {
	surplus := w.tooMany && w.results[n.key] == nil
	switch {
	case n.depth() > MaxDepth || surplus:
		return fmt.Errorf("Flux Kustomizations may nest %d deep, and number %d, at most", MaxDepth, MaxRuns)
	case w.tooRecursive && n.isRecursive():
		return fmt.Errorf("it renders the same folder as a Kustomization above it, and %d may do so at most", MaxRecursive)
	}
	return nil
}

// children returns the Flux Kustomizations and ResourceSets, and if asked the HelmReleases, in the newest render of n.
func (w *walk) children(n *node) []*node {
	result := w.results[n.key]
	if result == nil || n.problem != "" {
		return nil
	}
	var children []*node
	for _, object := range result.run.Rendered() {
		isChart := w.Charts && kubeobj.IsHelmRelease(object.Final)
		if isChart || kubeobj.IsFluxKustomization(object.Final) || kubeobj.IsResourceSet(object.Final) {
			children = append(children, w.newChild(n, object))
		}
	}
	return children
}

// due returns the nodes whose inputs have changed since their last render. A node that
// lacks an input waits until no other is due, since another may yet render that input.
func (w *walk) due(nodes []*node) []*node {
	var complete, incomplete []*node
	for _, n := range nodes {
		result := w.results[n.key]
		switch {
		case n.problem != "" || n.skipped || n.unreached:
		case result != nil && reflect.DeepEqual(result.inputs, n.inputs):
		case result != nil && result.renders >= maxRenders:
			n.problem = n.errorAt("", fmt.Errorf("it does not settle: after %d renders, its output still changes its own spec, source or variables", maxRenders))
		case len(n.lacks) > 0:
			incomplete = append(incomplete, n)
		default:
			complete = append(complete, n)
		}
	}
	if len(complete) > 0 {
		return complete
	}
	return incomplete
}

// runs returns the final record of each node.
func (w *walk) runs(nodes []*node) []*provenance.Run {
	failDependencyCycles(nodes)
	runs := make([]*provenance.Run, len(nodes))
	runOf := map[*node]*provenance.Run{}
	for i, n := range nodes {
		run := n.newRun()
		run.Error = n.problem
		run.Skipped = n.skipped
		run.Unreached = n.unreached
		if result := w.results[n.key]; result != nil && n.problem == "" && !n.skipped {
			run = result.run
			run.Name = n.name()
		}
		run.Parent = runOf[n.parent]
		run.Notes = slices.Concat(n.notes, n.fleetNotes, w.refusals(n, run), run.Notes)
		run.OtherRef = n.inputs.source.otherRef
		run.Copies = w.copies[run.Source]
		run.ClusterID = n.clusterID()
		if cluster := w.destination(n); cluster != store.LocalCluster {
			run.Cluster = cluster
		}
		runs[i] = run
		runOf[n] = run
	}
	return runs
}

func (w *walk) renderAll(ctx context.Context, due []*node, known int) error {
	var group errgroup.Group
	group.SetLimit(inFlight)
	rendered := make([]*result, len(due))
	var progress sync.Mutex
	done := known - len(due)
	for i, n := range due {
		group.Go(func() (err error) {
			rendered[i], err = w.render(ctx, n)
			progress.Lock()
			defer progress.Unlock()
			done++
			if w.Progress != nil {
				w.Progress(done, known)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, n := range due {
		if earlier := w.results[n.key]; earlier != nil {
			rendered[i].renders += earlier.renders
		}
		w.results[n.key] = rendered[i]
	}
	return nil
}
