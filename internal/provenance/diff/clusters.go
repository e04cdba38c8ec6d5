package diff

import (
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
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
	return compareSideBySide(before, after)
}

// CompareAgainst returns how the objects of one cluster differ from those of another, which is named other. Each cause names both sides.
func CompareAgainst(others, runs []*provenance.Run, other string) Comparison {
	comparison := compareSideBySide(others, runs)
	for i := range comparison.Differences {
		difference := &comparison.Differences[i]
		if difference.Is == nil {
			difference.Cause = "only in " + other + ", from " + difference.Was.AuthorOf("").String()
		} else if difference.Was == nil {
			difference.Cause = "not in " + other + "; " + difference.Cause
		}
		for j := range difference.Changes {
			change := &difference.Changes[j]
			change.Cause = causeAgainst(difference, change.Change, other)
		}
	}
	return comparison
}

func causeAgainst(difference *Difference, change provenance.Change, other string) string {
	switch change.Op {
	case jsondoc.Add:
		return "set by " + difference.Is.AuthorOf(change.Field).String() + ", and not in " + other
	case jsondoc.Remove:
		return "only in " + other + ", by " + difference.Was.AuthorOf(change.Field).String()
	default:
		own := difference.Is.AuthorsOfChange(difference.Was, change.Field)[0]
		return "set by " + own.String() + ", and in " + other + " by " + difference.Was.AuthorsOfChange(difference.Is, change.Field)[0].String()
	}
}

// compareSideBySide is [Compare] for two renders neither of which is applied over the other, so that nothing is refused, lost or left behind.
func compareSideBySide(before, after []*provenance.Run) Comparison {
	comparison := Compare(before, after)
	for i := range comparison.Differences {
		comparison.Differences[i].LosesData = false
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
