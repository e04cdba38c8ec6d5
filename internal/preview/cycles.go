package preview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/graph"
)

func (n *node) dependencies() []bus.Key {
	var keys []bus.Key
	for _, dependency := range n.dependsOn {
		if dependency.ReadyExpr == "" { // an expression need not wait for Ready
			keys = append(keys, bus.Key{Cluster: n.key.Cluster, Kind: cmp.Or(dependency.Kind, n.key.Kind), Namespace: cmp.Or(dependency.Namespace, n.key.Namespace), Name: dependency.Name})
		}
	}
	return keys
}

// failDependencyCycles fails the nodes that would wait for one another for ever.
func failDependencyCycles(nodes []*node) {
	byKey := map[bus.Key]*node{}
	for _, n := range nodes {
		byKey[n.key] = n
	}
	dependencies := edges{}
	dependents := edges{}
	for _, n := range nodes {
		for _, key := range n.dependencies() {
			if dependency := byKey[key]; dependency != nil {
				dependencies[n] = append(dependencies[n], dependency)
				dependents[dependency] = append(dependents[dependency], n)
			}
		}
	}
	// A search from every node would take quadratic time in a long chain.
	belowCycle := dependencies.reachedFromCycles(nodes)
	aboveCycle := dependents.reachedFromCycles(nodes)
	failed := map[*node]bool{}
	for _, n := range nodes {
		if failed[n] || !belowCycle[n] || !aboveCycle[n] {
			continue
		}
		cycle := graph.Cycle(n, func(n *node) []*node { return dependencies[n] })
		var names []string
		for _, member := range cycle {
			names = append(names, member.label())
		}
		err := fmt.Errorf("cycle of dependencies: %s", strings.Join(names, " → "))
		for _, member := range cycle {
			if !failed[member] {
				failed[member] = true
				member.problem = member.errorAt("/spec/dependsOn", err)
			}
		}
	}
}

// edges has the nodes that each node leads to.
type edges map[*node][]*node

// reachedFromCycles returns the nodes that a cycle leads to, in linear time.
func (e edges) reachedFromCycles(nodes []*node) map[*node]bool {
	incoming := map[*node]int{}
	for _, n := range nodes {
		for _, next := range e[n] {
			incoming[next]++
		}
	}
	free := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return incoming[n] > 0 })
	for ; len(free) > 0; free = free[1:] {
		for _, next := range e[free[0]] {
			incoming[next]--
			if incoming[next] == 0 {
				free = append(free, next)
			}
		}
	}
	reached := map[*node]bool{}
	for n, count := range incoming {
		reached[n] = count > 0
	}
	return reached
}

// nestingCycle returns an error if child is an ancestor of the node that renders it. A node may render itself.
func nestingCycle(n, child *node, byKey map[bus.Key]*node) error {
	chain := graph.Path(n, byKey[child.key], func(n *node) []*node {
		if n.parent == nil {
			return nil
		}
		return []*node{n.parent}
	})
	if len(chain) <= 1 {
		return nil
	}
	var names []string
	for _, member := range slices.Backward(chain) {
		names = append(names, member.name())
	}
	return fmt.Errorf("cycle of Kustomizations: %s → %s", strings.Join(names, " → "), child.name())
}
