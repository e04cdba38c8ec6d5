package findings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const waitDeadlocked stages.Code = "wait-deadlocked"

// milestone is the moment at which a Kustomization or a HelmRelease has applied, or is Ready.
type milestone struct {
	object *provenance.Object
	ready  bool
}

// wait is what must happen before a milestone.
type wait struct {
	until milestone
	// why is empty for the wait of Ready for the object's own apply.
	why string
	// reference is nil if no field names the awaited object.
	reference *reference
}

// waitGraph has what each milestone waits for, on a cluster that starts empty.
type waitGraph struct {
	all   *inventory
	waits map[milestone][]wait
	// owners has the object that each run is for.
	owners map[*provenance.Run]*provenance.Object
}

// findDeadlocks reports the cycles that pass through nesting, health checks or inputs.
// A cycle of dependsOn alone fails its runs, so it is reported only for HelmReleases that have none.
func (a *analysis) findDeadlocks(all *inventory) {
	graph := newWaitGraph(all, a.runs)
	for _, cycle := range graph.cycles() {
		var steps []string
		var named *reference
		severity := stages.Warning
		onlyDependsOn := true
		for _, w := range cycle {
			if w.why == "" {
				continue
			}
			steps = append(steps, w.why)
			onlyDependsOn = onlyDependsOn && w.reference != nil && w.reference.purpose == asDependency
			if w.reference != nil && (named == nil || w.reference.purpose < named.purpose) {
				named = w.reference
			}
			if w.reference != nil && isOftenMadeByHand(*w.reference) {
				severity = stages.Note
			}
		}
		if named == nil {
			continue
		}
		lacksRun := kubeobj.IsHelmRelease(named.from.Final) && provenance.ReleaseOf(a.runs, named.from) == nil
		if !onlyDependsOn || lacksRun {
			a.add(named.from.Run(), Finding{
				Code: waitDeadlocked, Severity: severity, Position: named.from.Position(named.pointer), Title: "objects wait for one another on a new cluster",
				Detail: strings.Join(steps, "; "), Fix: "remove " + named.field() + ", or move what it names to a Kustomization that does not wait for this one",
			})
		}
	}
}

// isOftenMadeByHand is true of the inputs that people apply themselves to start a cluster.
func isOftenMadeByHand(r reference) bool {
	return r.purpose == asData || (r.purpose == asSource && r.to.kind != "ExternalArtifact")
}

func newWaitGraph(all *inventory, runs []*provenance.Run) *waitGraph {
	g := &waitGraph{all: all, waits: map[milestone][]wait{}, owners: map[*provenance.Run]*provenance.Object{}}
	for _, run := range runs {
		if namespace, name, isNamed := strings.Cut(run.Name, "/"); isNamed && run.Parent != nil {
			g.owners[run] = all.makers[objectKey{clusterOf(run.Parent), run.OwnerKind(), namespace, name}]
		}
	}
	for _, o := range g.appliers() {
		g.add(milestone{o, true}, wait{until: milestone{o, false}})
		parent := g.owners[o.Run()]
		if parent == nil || parent == o {
			continue
		}
		g.add(milestone{o, false}, wait{until: milestone{parent, false}, why: fmt.Sprintf("%s exists only once %s has applied", o.Name(), parent.Name())})
		if isTrueAt(parent, "/spec/wait") {
			g.add(milestone{parent, true}, wait{until: milestone{o, true}, why: fmt.Sprintf("%s has wait: true, and so waits for %s", parent.Name(), o.Name())})
		}
	}
	for i := range all.references {
		g.addReference(&all.references[i])
	}
	return g
}

func (g *waitGraph) appliers() []*provenance.Object {
	return slices.DeleteFunc(slices.Concat(g.all.byKind["Kustomization"], g.all.byKind["HelmRelease"]), func(o *provenance.Object) bool { return !isApplier(o) })
}

func (g *waitGraph) add(from milestone, w wait) { g.waits[from] = append(g.waits[from], w) }

func (g *waitGraph) addReference(r *reference) {
	named := g.all.makerOf(r.to)
	if named == nil || !isApplier(r.from) || r.optional {
		return
	}
	isNamedApplier := isApplier(named) && named.Final.GetKind() == r.to.kind
	owner := g.owners[named.Run()]
	switch {
	case r.purpose == asDependency && isNamedApplier && textAt(r.from, r.pointer+"/readyExpr") == "":
		g.add(milestone{r.from, false}, wait{milestone{named, true}, fmt.Sprintf("%s depends on %s", r.from.Name(), named.Name()), r})
	case r.purpose == asHealthCheck && (isTrueAt(r.from, "/spec/wait") || named == r.from): // Flux ignores these
	case r.purpose == asHealthCheck && isNamedApplier:
		g.add(milestone{r.from, true}, wait{milestone{named, true}, fmt.Sprintf("%s checks the health of %s", r.from.Name(), named.Name()), r})
	case owner == nil:
	case r.purpose == asHealthCheck:
		g.add(milestone{r.from, true}, wait{milestone{owner, false}, fmt.Sprintf("%s checks the health of %s, which %s applies", r.from.Name(), named.Name(), owner.Name()), r})
	case r.purpose == asSource || r.purpose == asData:
		if kubeobj.IsFluxKustomization(owner.Final) && r.to.name != bootstrapName {
			g.add(milestone{r.from, false}, wait{milestone{owner, false}, fmt.Sprintf("%s needs %s, which %s applies", r.from.Name(), named.Name(), owner.Name()), r})
		}
	}
}

// maxCycles bounds the findings, since one wrong entry can close many cycles.
const maxCycles = 10

// cycles returns some of the cycles, each as its waits in order.
func (g *waitGraph) cycles() (cycles [][]wait) {
	var path []wait
	depthOf := map[milestone]int{}
	isDone := map[milestone]bool{}
	var visit func(milestone)
	visit = func(m milestone) {
		depthOf[m] = len(path)
		for _, w := range g.waits[m] {
			path = append(path, w)
			if depth, wasVisited := depthOf[w.until]; !wasVisited {
				visit(w.until)
			} else if !isDone[w.until] && len(cycles) < maxCycles {
				cycles = append(cycles, slices.Clone(path[depth:]))
			}
			path = path[:len(path)-1]
		}
		isDone[m] = true
	}
	for _, o := range g.appliers() {
		if start := (milestone{o, true}); !isDone[start] {
			visit(start)
		}
	}
	return cycles
}
