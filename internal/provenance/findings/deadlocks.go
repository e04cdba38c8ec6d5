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

// applier is a Kustomization or a HelmRelease.
type applier struct {
	name, kind string
	// waits is spec.wait.
	waits bool
}

// milestone is the moment at which an applier has applied, or is Ready.
type milestone struct {
	applier *applier
	ready   bool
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
	all      *inventory
	waits    map[milestone][]wait
	appliers []*applier
	byKey    map[objectKey]*applier
	// owners has the applier that each run is for.
	owners map[*provenance.Run]*applier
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
	g := &waitGraph{all: all, waits: map[milestone][]wait{}, owners: map[*provenance.Run]*applier{}, byKey: map[objectKey]*applier{}}
	objects := slices.DeleteFunc(slices.Concat(all.byKind["Kustomization"], all.byKind["HelmRelease"]), func(o *provenance.Object) bool { return !isApplier(o) })
	for _, o := range objects {
		g.addApplier(keyOfObject(o), &applier{name: o.Name(), kind: o.Final.GetKind(), waits: isTrueAt(o, "/spec/wait")})
	}
	for _, run := range runs {
		namespace, name, _ := strings.Cut(run.Name, "/")
		key := objectKey{"", run.OwnerKind(), namespace, name}
		spec := run.Spec.Kustomization
		switch {
		case run.Parent != nil:
			key.cluster = clusterOf(run.Parent)
		case run.IsKustomization() && spec.KubeConfig == nil && g.byKey[key] == nil: // the top of a branch has no object
			g.addApplier(key, &applier{name: key.String(), kind: key.kind, waits: spec.Wait})
		default:
			continue
		}
		g.owners[run] = g.byKey[key]
	}
	for _, o := range objects {
		child := g.byKey[keyOfObject(o)]
		parent := g.owners[o.Run()]
		if parent == nil || parent == child {
			continue
		}
		g.add(milestone{child, false}, wait{until: milestone{parent, false}, why: fmt.Sprintf("%s exists only once %s has applied", child.name, parent.name)})
		if parent.waits {
			g.add(milestone{parent, true}, wait{until: milestone{child, true}, why: fmt.Sprintf("%s has wait: true, and so waits for %s", parent.name, child.name)})
		}
	}
	for i := range all.references {
		g.addReference(&all.references[i])
	}
	return g
}

func (g *waitGraph) addApplier(key objectKey, added *applier) {
	if g.byKey[key] == nil {
		g.byKey[key] = added
		g.appliers = append(g.appliers, added)
		g.add(milestone{added, true}, wait{until: milestone{added, false}})
	}
}

func (g *waitGraph) add(from milestone, w wait) { g.waits[from] = append(g.waits[from], w) }

func (g *waitGraph) addReference(r *reference) {
	if !isApplier(r.from) || r.optional {
		return
	}
	from := g.byKey[keyOfObject(r.from)]
	awaited := g.byKey[r.to]
	named := g.all.makerOf(r.to)
	var owner *applier
	if named != nil {
		owner = g.owners[named.Run()]
	}
	switch {
	case r.purpose == asDependency && awaited != nil && textAt(r.from, r.pointer+"/readyExpr") == "":
		g.add(milestone{from, false}, wait{milestone{awaited, true}, fmt.Sprintf("%s depends on %s", from.name, awaited.name), r})
	case r.purpose == asHealthCheck && (from.waits || named == r.from): // Flux ignores these
	case r.purpose == asHealthCheck && awaited != nil:
		g.add(milestone{from, true}, wait{milestone{awaited, true}, fmt.Sprintf("%s checks the health of %s", from.name, awaited.name), r})
	case owner == nil:
	case r.purpose == asHealthCheck:
		g.add(milestone{from, true}, wait{milestone{owner, false}, fmt.Sprintf("%s checks the health of %s, which %s applies", from.name, named.Name(), owner.name), r})
	case r.purpose == asSource || r.purpose == asData:
		if owner.kind == "Kustomization" && r.to.name != bootstrapName {
			g.add(milestone{from, false}, wait{milestone{owner, false}, fmt.Sprintf("%s needs %s, which %s applies", from.name, named.Name(), owner.name), r})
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
	for _, each := range g.appliers {
		if start := (milestone{each, true}); !isDone[start] {
			visit(start)
		}
	}
	return cycles
}
