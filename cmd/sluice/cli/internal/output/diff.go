package output

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// changesDocument is the JSON of a diff of a whole repository, or of several folders.
type changesDocument struct {
	Clusters []review.Changes `json:"clusters"`
}

// Changes prints the differences of one or more clusters.
func (c *Console) Changes(clusters []review.Changes, format Format) error {
	switch {
	case format == JSON && clusters[0].Name == "":
		return c.Stdout.JSON(clusters[0].Comparison)
	case format == JSON:
		return c.Stdout.JSON(changesDocument{clusters})
	case format == Markdown:
		c.Stdout.write(markdown(clusters))
		return nil
	}
	for _, group := range review.Groups(clusters) {
		first := group.Differences[0]
		for _, member := range group.Members {
			c.Stdout.line(action(first.Action), bold(" "+member.Object), faint(" in "+member.Run+inClusters(member.Clusters)))
		}
		for _, cause := range causes(group) {
			c.Stdout.labelled("why", cause)
		}
		c.Stdout.diff(first.Diff)
		c.Stdout.line()
	}
	for _, stall := range byText(clusters, func(cluster review.Changes) []string { return cluster.NotRolledOut }) {
		c.Stderr.Note("a change will not roll out by itself"+inClusters(stall.clusters), stall.text)
	}
	if moved := movedObjects(clusters); len(moved) > 0 {
		c.Stderr.Warning("Flux may delete "+listSome(moved)+" before the new Kustomization applies", "set prune: false on the old Kustomization in an earlier commit")
	}
	c.Stderr.line(plain("%s", summarizeChanges(clusters)))
	for _, gap := range review.GapsOf(clusters) {
		c.Stderr.Linef("not compared: %s", describeGap(gap))
	}
	return nil
}

func movedObjects(clusters []review.Changes) (names []string) {
	for _, cluster := range clusters {
		for _, risk := range cluster.Risks {
			if risk.Moves && !slices.Contains(names, risk.Object) {
				names = append(names, risk.Object)
			}
		}
	}
	return names
}

func action(a diff.Action) span {
	switch a {
	case diff.Create:
		return green(string(a))
	case diff.Recreate, diff.Refuse, diff.Prune:
		return red(string(a))
	default:
		return yellow(string(a))
	}
}

// causes gives one sentence for each cause, with the fields that it changed. Of the causes that only later members have, it gives a few.
func causes(group *review.Group) (sentences []string) {
	const maxFurther = 3
	limit := 0
	for i, difference := range group.Differences {
		for _, sentence := range causesOf(difference) {
			if !slices.Contains(sentences, sentence) {
				sentences = append(sentences, sentence)
			}
		}
		if i == 0 {
			limit = len(sentences) + maxFurther
		}
		if len(sentences) > limit {
			return append(sentences[:limit], "and more causes, for the other objects")
		}
	}
	return sentences
}

func causesOf(difference diff.Difference) []string {
	var order, sentences []string
	fields := map[string][]string{}
	for _, change := range difference.Changes {
		if fields[change.Cause] == nil {
			order = append(order, change.Cause)
		}
		fields[change.Cause] = append(fields[change.Cause], jsondoc.FieldName(change.Field))
	}
	if difference.Cause != "" {
		sentences = append(sentences, difference.Cause)
	}
	for _, cause := range order {
		sentences = append(sentences, listSome(fields[cause])+": "+cause)
	}
	return sentences
}

// sharedText is a text, and the clusters that have it.
type sharedText struct {
	text     string
	clusters []string
}

// byText lists each of the clusters' texts once.
func byText(clusters []review.Changes, textsOf func(review.Changes) []string) (shared []sharedText) {
	indexes := map[string]int{}
	for _, cluster := range clusters {
		for _, text := range textsOf(cluster) {
			if _, isKnown := indexes[text]; !isKnown {
				indexes[text] = len(shared)
				shared = append(shared, sharedText{text: text})
			}
			if entry := &shared[indexes[text]]; len(clusters) > 1 && !slices.Contains(entry.clusters, cluster.Name) {
				entry.clusters = append(entry.clusters, cluster.Name)
			}
		}
	}
	return shared
}

// reachedClusters names the clusters in which an object differs or a run newly fails.
func reachedClusters(clusters []review.Changes) (names []string) {
	for _, cluster := range clusters {
		breaks := slices.ContainsFunc(cluster.Failures, func(failure *review.Failure) bool { return !failure.Old })
		if len(clusters) > 1 && (len(cluster.Differences) > 0 || breaks) {
			names = append(names, cluster.Name)
		}
	}
	return names
}

func skippedRuns(clusters []review.Changes) (names []string) {
	for _, skipped := range byText(clusters, func(cluster review.Changes) []string { return cluster.Skipped }) {
		if skipped.text == preview.Checkout {
			skipped.text = "the first folder"
		}
		names = append(names, skipped.text)
	}
	return names
}

func summarizeChanges(clusters []review.Changes) string {
	summary := countChanges(clusters)
	if reached := reachedClusters(clusters); len(reached) > 0 {
		summary += fmt.Sprintf(" Reached: %s, of %s.", listSome(reached), phrase.Count(len(clusters), "cluster", "clusters"))
	}
	if skipped := skippedRuns(clusters); len(skipped) > 0 {
		summary += " Not compared: " + listSome(skipped) + "."
	}
	return summary
}

func countChanges(clusters []review.Changes) string {
	counts := map[diff.Action]int{}
	total := 0
	for _, cluster := range clusters {
		for _, difference := range cluster.Differences {
			counts[difference.Action]++
			total++
		}
	}
	var parts []string
	for _, a := range []diff.Action{diff.Create, diff.Update, diff.Recreate, diff.Prune, diff.Orphan, diff.Refuse} {
		if counts[a] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[a], a))
		}
	}
	switch {
	case total > 0:
		return phrase.Count(total, "object differs", "objects differ") + ": " + strings.Join(parts, ", ") + "."
	case len(skippedRuns(clusters))+len(review.GapsOf(clusters)) > 0:
		return "The runs that could be compared are the same."
	}
	return "No object differs."
}
