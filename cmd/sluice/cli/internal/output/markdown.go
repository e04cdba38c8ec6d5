package output

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/review"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

const (
	// maxMarkdown keeps a report within the 65,536 characters of a GitHub comment.
	maxMarkdown = 60_000
	// maxListed bounds a list in the opening, maxMembers the objects of one hunk, and maxText one text from the repository.
	maxListed  = 10
	maxMembers = 50
	maxText    = 500
)

const movesTitle = "Moved from a Kustomization that prunes, so Flux may delete it first"

// comment is a report for a pull request. Text from the repository goes only into HTML elements
// and code fences, where it is not read as Markdown.
type comment struct {
	strings.Builder
	clusters []review.Changes
}

func markdown(clusters []review.Changes) string {
	c := &comment{clusters: clusters}
	c.WriteString("### Rendered changes\n")
	c.writeFailures(false, "Fails to render")
	c.writeRisks()
	c.list("Not rolled out", c.items(func(cluster review.Changes) []string { return cluster.NotRolledOut }, escape))
	c.writeSummary()
	c.list("Images and charts", c.items(versionsOf, func(item string) string { return item }))
	c.writeFailures(true, "Failed before this change too")
	var gaps []string
	for _, gap := range review.GapsOf(clusters) {
		gaps = append(gaps, escape(describeGap(gap)))
	}
	c.list("Not compared", gaps)
	c.writeGroups()
	return c.String()
}

func escape(text string) string {
	if runes := []rune(text); len(runes) > maxText {
		text = string(runes[:maxText]) + "…"
	}
	return html.EscapeString(strings.ReplaceAll(Printable(text), "\n", " "))
}

func code(text string) string { return "<code>" + escape(text) + "</code>" }

// on names the clusters that have an item, unless there is only one cluster.
func (c *comment) on(names []string) string {
	switch {
	case len(c.clusters) == 1:
		return ""
	case len(names) == len(c.clusters) && len(names) > 2:
		return " (on all clusters)"
	}
	return " (on " + code(listSome(names)) + ")"
}

// items returns the HTML of each text that some cluster has.
func (c *comment) items(textsOf func(review.Changes) []string, toHTML func(string) string) (items []string) {
	for _, shared := range byText(c.clusters, textsOf) {
		items = append(items, toHTML(shared.text)+c.on(shared.clusters))
	}
	return items
}

func (c *comment) list(title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(c, "\n#### %s\n\n%s", title, listOf(items, maxListed))
	}
}

func listOf(items []string, limit int) string {
	if len(items) > limit+1 {
		items = append(slices.Clone(items[:limit]), fmt.Sprintf("and %d more", len(items)-limit))
	}
	return "<ul>\n<li>" + strings.Join(items, "</li>\n<li>") + "</li>\n</ul>\n"
}

func (c *comment) writeFailures(old bool, title string) {
	var items []string
	for _, failure := range review.FailuresOf(c.clusters) {
		if failure.Old == old {
			items = append(items, code(failure.Run)+c.on(failure.Clusters)+": "+code(failure.Error))
		}
	}
	c.list(title, items)
}

// writeRisks puts what holds data first, so that a long list never hides it.
func (c *comment) writeRisks() {
	risks := func(wanted func(review.Risk) bool) []string {
		return c.items(func(cluster review.Changes) (items []string) {
			for _, risk := range cluster.Risks {
				if wanted(risk) {
					items = append(items, describeRisk(risk))
				}
			}
			return items
		}, func(item string) string { return item })
	}
	c.list("Deleted with its data", risks(func(risk review.Risk) bool { return risk.LosesData && !risk.Moves }))
	c.list(movesTitle, slices.Concat(
		risks(func(risk review.Risk) bool { return risk.Moves && risk.LosesData }),
		risks(func(risk review.Risk) bool { return risk.Moves && !risk.LosesData })))
	c.list("Refused by the cluster", risks(func(risk review.Risk) bool { return risk.Action == diff.Refuse }))
	c.list("Deleted and created again", risks(func(risk review.Risk) bool { return risk.Action == diff.Recreate && !risk.LosesData }))
	c.list("Deleted", risks(func(risk review.Risk) bool { return risk.Action == diff.Prune && !risk.LosesData }))
}

func describeRisk(risk review.Risk) string {
	if risk.Held == "" {
		return code(risk.Object)
	}
	return code(risk.Object) + ": Sluice waits for approval, since " + escape(risk.Held) + ", and Flux does not"
}

func (c *comment) writeSummary() {
	fmt.Fprintf(c, "\n<p>%s", escape(countChanges(c.clusters)))
	if reached := reachedClusters(c.clusters); len(reached) > 0 {
		fmt.Fprintf(c, " The change reaches %d of %s: %s.", len(reached), phrase.Count(len(c.clusters), "cluster", "clusters"), code(strings.Join(reached, ", ")))
	}
	if skipped := skippedRuns(c.clusters); len(skipped) > 0 {
		fmt.Fprintf(c, " Not compared: %s.", code(listSome(skipped)))
	}
	c.WriteString("</p>\n")
}

// digestTail matches the part of a digest that a reader does not need.
var digestTail = regexp.MustCompile(`(sha256:[0-9a-f]{12})[0-9a-f]+`)

func versionsOf(cluster review.Changes) (items []string) {
	short := func(version string) string { return code(digestTail.ReplaceAllString(cmp.Or(version, "none"), "$1")) }
	for _, version := range cluster.Versions {
		items = append(items, fmt.Sprintf("%s %s: %s → %s", version.Kind, code(version.Name), short(version.From), short(version.To)))
	}
	return items
}

func (c *comment) writeGroups() {
	groups := review.Groups(c.clusters)
	for i, group := range groups {
		section := c.headOf(group)
		hunks := group.Differences[0].Diff
		switch {
		case hunks == "":
		case c.Len()+len(hunks) < maxMarkdown/2:
			section += fenced(Printable(hunks))
		default:
			section += "<p>The diff is left out for its size.</p>\n"
		}
		if c.Len()+len(section) > maxMarkdown {
			fmt.Fprintf(c, "\n%s left out for size.\n", phrase.Count(len(groups)-i, "more change is", "more changes are"))
			break
		}
		c.WriteString(section + "</details>\n")
	}
}

// headOf returns the start of a group's section: its objects and its causes.
func (c *comment) headOf(group *review.Group) string {
	var members, reasons []string
	for _, member := range group.Members {
		members = append(members, code(member.Object)+" in "+code(member.Run)+c.on(member.Clusters))
	}
	for _, cause := range causes(group) {
		reasons = append(reasons, code(cause))
	}
	action := group.Differences[0].Action
	if len(members) == 1 {
		return fmt.Sprintf("\n<details><summary><b>%s</b> %s</summary>\n%s", action, members[0], listOf(reasons, maxMembers))
	}
	return fmt.Sprintf("\n<details><summary><b>%s</b> %d objects alike, such as %s</summary>\n%s<details><summary>The objects</summary>\n%s</details>\n",
		action, len(members), code(group.Members[0].Object), listOf(reasons, maxMembers), listOf(members, maxMembers))
}

func fenced(diff string) string {
	fence := "```"
	for strings.Contains(diff, fence) {
		fence += "`"
	}
	return "\n" + fence + "diff\n" + diff + fence + "\n\n"
}
