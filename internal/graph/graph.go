// Package graph finds cycles among objects that name one another, as dependsOn,
// spec.include and nested Kustomizations do.
package graph

// Path returns a chain of edges from one node to another, with both ends, or nil if there is none.
func Path[N comparable](from, to N, next func(N) []N) []N {
	visited := map[N]bool{}
	var search func(node N) []N
	search = func(node N) []N {
		if node == to {
			return []N{node}
		}
		if visited[node] {
			return nil
		}
		visited[node] = true
		for _, neighbor := range next(node) {
			if rest := search(neighbor); rest != nil {
				return append([]N{node}, rest...)
			}
		}
		return nil
	}
	return search(from)
}

// Cycle returns a chain of edges that starts and ends at node, or nil if node is on no cycle.
func Cycle[N comparable](node N, next func(N) []N) []N {
	for _, neighbor := range next(node) {
		if rest := Path(neighbor, node, next); rest != nil {
			return append([]N{node}, rest...)
		}
	}
	return nil
}
