package provenance

import (
	"slices"
	"strings"
)

// CompareClusters returns how what the Fleets among runs give the cluster to differs from what they give from.
func CompareClusters(runs []*Run, from, to string) Comparison {
	before, after := membersOf(runs, from), membersOf(runs, to)
	// Objects are compared within a cluster, and runs by name. So, for a while, one side takes the other's.
	for _, run := range before {
		name, cluster := run.Name, run.Cluster
		defer func() { run.Name, run.Cluster = name, cluster }()
		if namespace, isThere := strings.CutSuffix(cluster, "/"+from); isThere {
			run.Cluster = namespace + "/" + to
		}
		twin := strings.TrimSuffix(name, from) + to
		if run.Spec.Kustomization.Member != nil && slices.ContainsFunc(after, func(other *Run) bool { return other.Name == twin }) {
			run.Name = twin
		}
	}
	comparison := Compare(before, after)
	for i := range comparison.Differences { // neither is applied over the other, so nothing is refused or left behind
		switch difference := &comparison.Differences[i]; difference.Action {
		case Refuse, Recreate:
			difference.Action, difference.Cause = Update, ""
		case Orphan:
			difference.Action = Prune
		}
	}
	return comparison
}

// FleetCluster returns the cluster that the run is a Fleet's member for, or "".
func (r *Run) FleetCluster() string {
	if member := r.Spec.Kustomization.Member; member != nil {
		return member.Cluster
	}
	return ""
}

// membersOf returns the runs that Fleets have for a cluster, and all below them.
func membersOf(runs []*Run, cluster string) []*Run {
	return slices.DeleteFunc(slices.Clone(runs), func(run *Run) bool {
		for run != nil && run.FleetCluster() == "" {
			run = run.Parent
		}
		return run == nil || run.FleetCluster() != cluster
	})
}
