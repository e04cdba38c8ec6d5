package cli

import (
	"fmt"
	"html"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// maxMarkdown keeps a report within the 65,536 characters of a GitHub comment.
const maxMarkdown = 60_000

func (c *console) comparison(comparison diff.Comparison, format string) error {
	switch format {
	case "json":
		return c.stdout.json(comparison)
	case "markdown":
		c.stdout.write(markdown(comparison))
		return nil
	}
	for _, difference := range comparison.Differences {
		c.stdout.line(action(difference.Action), bold(" "+difference.Object), faint(" in "+difference.Run))
		for _, cause := range causes(difference) {
			c.stdout.labelled("why", cause)
		}
		c.stdout.diff(difference.Diff)
		c.stdout.line()
	}
	c.stderr.line(plain("%s", tally(comparison)))
	return nil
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

// causes gives one sentence for each cause, with the fields that it changed.
func causes(difference diff.Difference) []string {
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

func tally(comparison diff.Comparison) string {
	counts := map[diff.Action]int{}
	for _, difference := range comparison.Differences {
		counts[difference.Action]++
	}
	var parts []string
	for _, a := range []diff.Action{diff.Create, diff.Update, diff.Recreate, diff.Prune, diff.Orphan, diff.Refuse} {
		if counts[a] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[a], a))
		}
	}
	summary := "No object differs."
	if len(parts) > 0 {
		summary = phrase.Count(len(comparison.Differences), "object differs", "objects differ") + ": " + strings.Join(parts, ", ") + "."
	}
	if len(comparison.Skipped) > 0 {
		summary += " Not compared: " + listSome(comparison.Skipped) + "."
	}
	return summary
}

// markdown writes the repository's text only inside HTML elements and fences, where it stays text.
func markdown(comparison diff.Comparison) string {
	inert := func(text string) string { return html.EscapeString(strings.ReplaceAll(printable(text), "\n", " ")) }
	var page strings.Builder
	fmt.Fprintf(&page, "### Rendered changes\n\n<p>%s</p>\n", inert(tally(comparison)))
	for i, difference := range comparison.Differences {
		var reasons strings.Builder
		for _, cause := range causes(difference) {
			fmt.Fprintf(&reasons, "<li><code>%s</code></li>\n", inert(cause))
		}
		section := fmt.Sprintf("\n<details><summary><b>%s</b> <code>%s</code> in <code>%s</code></summary>\n<ul>\n", difference.Action, inert(difference.Object), inert(difference.Run))
		section += reasons.String() + "</ul>\n"
		if diff := fenced(printable(difference.Diff)); difference.Diff != "" && page.Len()+len(diff) < maxMarkdown/2 {
			section += diff
		} else if difference.Diff != "" {
			section += "<p>The diff is left out for its size.</p>\n"
		}
		if page.Len()+len(section) > maxMarkdown {
			fmt.Fprintf(&page, "\n%s left out for size.\n", phrase.Count(len(comparison.Differences)-i, "more object is", "more objects are"))
			break
		}
		page.WriteString(section + "</details>\n")
	}
	return page.String()
}

func fenced(diff string) string {
	fence := "```"
	for strings.Contains(diff, fence) {
		fence += "`"
	}
	return "\n" + fence + "diff\n" + diff + fence + "\n\n"
}
