package output

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// FoundCluster is a cluster that the user did not name. Its paths are relative to the repository.
type FoundCluster struct{ Path, Root, By string }

// Found prints the clusters, with one line for those that were found alike.
func (p *Printer) Found(clusters []FoundCluster) {
	for i, first := range clusters {
		isAlike := func(other FoundCluster) bool { return other.By == first.By && other.Root == first.Root }
		if slices.ContainsFunc(clusters[:i], isAlike) {
			continue
		}
		var paths []string
		for _, cluster := range clusters {
			if isAlike(cluster) {
				paths = append(paths, cluster.Path)
			}
		}
		source := ""
		if first.Root != "." {
			source = "; the source is the folder " + first.Root + ", and places are relative to that"
		}
		p.Hint("found " + phrase.Count(len(paths), "cluster", "clusters") + " by " + first.By + ": " + strings.Join(paths, ", ") + source)
	}
}
