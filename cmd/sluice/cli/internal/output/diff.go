package output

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

// Comparison prints the differences between two sets of objects.
func (c *Console) Comparison(comparison diff.Comparison, format Format) error {
	switch format {
	case JSON:
		return c.Stdout.JSON(comparison)
	case Markdown:
		c.Stdout.write(markdown(comparison))
		return nil
	}
	for _, difference := range comparison.Differences {
		c.Stdout.line(action(difference.Action), bold(" "+difference.Object), faint(" in "+difference.Run))
		for _, cause := range causes(difference) {
			c.Stdout.labelled("why", cause)
		}
		c.Stdout.diff(difference.Diff)
		c.Stdout.line()
	}
	c.Stderr.line(plain("%s", summarizeComparison(comparison)))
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

func summarizeComparison(comparison diff.Comparison) string {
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

// markdown returns a report for a pull request. Text from the repository goes only into HTML elements
// and code fences, where it is not read as Markdown.
func markdown(comparison diff.Comparison) string {
	escape := func(text string) string { return html.EscapeString(strings.ReplaceAll(Printable(text), "\n", " ")) }
	var page strings.Builder
	fmt.Fprintf(&page, "### Rendered changes\n\n<p>%s</p>\n", escape(summarizeComparison(comparison)))
	for i, difference := range comparison.Differences {
		var reasons strings.Builder
		for _, cause := range causes(difference) {
			fmt.Fprintf(&reasons, "<li><code>%s</code></li>\n", escape(cause))
		}
		section := fmt.Sprintf("\n<details><summary><b>%s</b> <code>%s</code> in <code>%s</code></summary>\n<ul>\n", difference.Action, escape(difference.Object), escape(difference.Run))
		section += reasons.String() + "</ul>\n"
		hunks := fenced(Printable(difference.Diff))
		if difference.Diff != "" && page.Len()+len(hunks) < maxMarkdown/2 {
			section += hunks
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
