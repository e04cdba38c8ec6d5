package diff

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// CompareClusters returns how the objects that the Fleets among runs render for the cluster to differ
// from those for the cluster from. It renames the runs of from until it returns.
func CompareClusters(runs []*provenance.Run, from, to string) Comparison {
	before := membersOf(runs, from)
	after := membersOf(runs, to)
	// Objects are compared within a cluster, and runs by name. So one side borrows the other's names.
	for _, run := range before {
		name := run.Name
		cluster := run.Cluster
		defer func() {
			run.Name = name
			run.Cluster = cluster
		}()
		if namespace, isThere := strings.CutSuffix(cluster, "/"+from); isThere {
			run.Cluster = namespace + "/" + to
		}
		twin := strings.TrimSuffix(name, from) + to
		if run.Spec.Kustomization.Member != nil && slices.ContainsFunc(after, func(other *provenance.Run) bool { return other.Name == twin }) {
			run.Name = twin
		}
	}
	comparison := Compare(before, after)
	for i := range comparison.Differences { // neither is applied over the other, so nothing is refused or left behind
		switch difference := &comparison.Differences[i]; difference.Action {
		case Refuse, Recreate:
			difference.Action = Update
			difference.Cause = ""
		case Orphan:
			difference.Action = Prune
		}
	}
	return comparison
}

// membersOf returns the runs that Fleets have for a cluster, and all below them.
func membersOf(runs []*provenance.Run, cluster string) []*provenance.Run {
	return slices.DeleteFunc(slices.Clone(runs), func(run *provenance.Run) bool {
		for run != nil && run.FleetCluster() == "" {
			run = run.Parent
		}
		return run == nil || run.FleetCluster() != cluster
	})
}
