package review

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// Changes is the result of sluice diff for one cluster.
type Changes struct {
	// Name is empty if the user asked about one folder.
	Name string `json:"name"`
	diff.Comparison
	Failures []*Failure `json:"failures"`
	// Mended has the runs that fail only at the earlier revision.
	Mended []*Failure `json:"-"`
	// Gaps says what was not compared, and how to have it compared.
	Gaps []Gap `json:"-"`
	// Risks are the differences that delete or replace an object, or that the cluster would refuse.
	Risks []Risk `json:"risks,omitempty"`
	// Versions has the images and charts that change.
	Versions []diff.VersionChange `json:"versions,omitempty"`
	// NotRolledOut has a sentence for each reason why the cluster would not get a change yet.
	NotRolledOut []string `json:"notRolledOut,omitempty"`
}

// NewChanges describes a comparison of two renders that are not applied one after the other, or whose runs are not at hand.
func NewChanges(comparison diff.Comparison) Changes {
	changes := Changes{Comparison: comparison, Failures: []*Failure{}}
	for _, difference := range comparison.Differences {
		for _, version := range difference.Versions {
			if !slices.Contains(changes.Versions, version) {
				changes.Versions = append(changes.Versions, version)
			}
		}
	}
	return changes
}

// Between compares two revisions of a cluster. Either may have no runs. The result does not refer to the runs, so that they can be freed.
func Between(cluster Cluster, before, after *findings.Report, underFlux bool) Changes {
	changes := NewChanges(diff.Compare(before.Records(), after.Records()))
	changes.Name = cluster.Name
	changes.AddFailures(cluster, after)
	earlier := failuresOf(cluster, before)
	markOld(changes.Failures, earlier)
	changes.Mended = slices.DeleteFunc(earlier, func(old *Failure) bool {
		return slices.ContainsFunc(changes.Failures, func(failure *Failure) bool { return failure.Run == old.Run })
	})
	changes.Gaps = gapsOfChange(before, after, changes.Differences)
	changes.AddRisks(before.Records(), after.Records(), underFlux)
	changes.NotRolledOut = notRolledOut(changes.Differences, before.Records(), after.Records())
	changes.NotRolledOut = append(changes.NotRolledOut, policyWaits(changes.Differences, slices.Concat(before.Records(), after.Records()))...)
	changes.addEditedCharts(before.Records(), after.Records())
	for i := range changes.Differences {
		changes.Differences[i].Was = nil
		changes.Differences[i].Is = nil
	}
	return changes
}

// AddFailures lists the runs of the report that have failed.
func (c *Changes) AddFailures(cluster Cluster, report *findings.Report) {
	c.Failures = failuresOf(cluster, report)
}

// FailuresOf joins the failures of all clusters.
func FailuresOf(clusters []Changes) []*Failure {
	var all []*Failure
	for _, cluster := range clusters {
		for _, failure := range cluster.Failures {
			all = append(all, new(*failure))
		}
	}
	return joinFailures(all)
}

func successorOf(run *provenance.Run, after []*provenance.Run) *provenance.Run {
	if i := slices.IndexFunc(after, func(other *provenance.Run) bool { return other.Label() == run.Label() && other.Cluster == run.Cluster }); i >= 0 {
		return after[i]
	}
	return nil
}

// Group is the differences that add and remove the same lines.
type Group struct {
	Members []Member
	// Differences has one for each member in each of its clusters.
	Differences []diff.Difference
}

// Member is an object of a [Group].
type Member struct {
	Object, Run string
	Clusters    []string
}

// listIndex matches an index in a JSON pointer.
var listIndex = regexp.MustCompile(`/\d+(/|$)`)

// Groups returns the differences of all clusters, in the order of their first members.
func Groups(clusters []Changes) (groups []*Group) {
	type place struct{ signature, object, run string }
	bySignature := map[string]*Group{}
	members := map[place]int{}
	for _, cluster := range clusters {
		names := Cluster{Name: cluster.Name, HasPeers: len(clusters) > 1}.names()
		for _, difference := range cluster.Differences {
			key := place{signatureOf(difference), difference.Object, difference.Run}
			group := bySignature[key.signature]
			if group == nil {
				group = &Group{}
				bySignature[key.signature] = group
				groups = append(groups, group)
			}
			group.Differences = append(group.Differences, difference)
			if _, isKnown := members[key]; !isKnown {
				members[key] = len(group.Members)
				group.Members = append(group.Members, Member{Object: difference.Object, Run: difference.Run})
			}
			member := &group.Members[members[key]]
			member.Clusters = union(member.Clusters, names)
		}
	}
	return groups
}

// signatureOf leaves out the lines around a change, which have the object's name.
func signatureOf(difference diff.Difference) string {
	var signature strings.Builder
	signature.WriteString(string(difference.Action) + string(difference.SkippedBy))
	for _, change := range difference.Changes {
		signature.WriteString(listIndex.ReplaceAllString(change.Field, "/-$1") + "\n")
	}
	if difference.Diff == "" {
		signature.WriteString(difference.Object)
	}
	for line := range strings.Lines(difference.Diff) {
		if line[0] == '+' || line[0] == '-' {
			signature.WriteString(line)
		}
	}
	return signature.String()
}
