package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/store"
)

func stateOf(s view.Summary) string {
	switch s.Outcome {
	case "":
		return "waits for " + s.WaitsFor
	case store.Failed:
		return "failed in " + s.Stage
	default:
		return string(s.Outcome)
	}
}

var longHash = regexp.MustCompile(`(sha\d+:[0-9a-f]{8})[0-9a-f]+$`)

func briefRevision(revision string) string { return longHash.ReplaceAllString(revision, "$1") }

func ownerName(owner bus.Key) string {
	if owner.Cluster != store.LocalCluster {
		return owner.String() + " on " + owner.Cluster
	}
	return owner.String()
}

func writeRunTable(out io.Writer, runs []view.Summary, headed bool) error {
	var rows [][]string
	if headed {
		rows = append(rows, []string{"ID", "OBJECT", "REVISION", "TRIGGER", "OUTCOME", "STARTED", "TOOK"})
	}
	for _, run := range runs {
		rows = append(rows, []string{run.ID, ownerName(run.Object), briefRevision(run.Revision), run.Trigger, stateOf(run), clockTime(run.Started), briefDuration(run.Took)})
	}
	return writeColumns(out, rows)
}

func writeRunEvents(out io.Writer, run store.Run) error {
	summary := view.Summarize(run)
	rows := [][]string{
		{"run", summary.ID},
		{"object", ownerName(summary.Object)},
		{"revision", summary.Revision},
		{"outcome", stateOf(summary)},
		nil,
		{"TIME", "STAGE", "OUTCOME", "TOOK", "DETAIL"},
	}
	for _, event := range run {
		detail := event.Message
		if event.Reason != "" {
			detail = strings.TrimSuffix(event.Reason+": "+detail, ": ")
		}
		if event.Attempt > 1 {
			detail = strings.TrimSpace(fmt.Sprintf("(attempt %d) %s", event.Attempt, detail))
		}
		rows = append(rows, []string{clockTime(event.Time), event.Stage, string(event.Outcome), briefDuration(event.Took), detail})
	}
	return writeColumns(out, rows)
}

// writeColumns aligns rows. The lines of a row's last cell stay in its column,
// and no cell can pass for another row.
func writeColumns(out io.Writer, rows [][]string) error {
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			cell = strings.ReplaceAll(printable(cmp.Or(cell, "-")), "\t", " ")
			if i < len(row)-1 {
				text.WriteString(strings.ReplaceAll(cell, "\n", `\n`) + "\t")
			} else {
				text.WriteString(strings.ReplaceAll(cell, "\n", "\n"+strings.Repeat("\t", i)))
			}
		}
		text.WriteByte('\n')
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func clockTime(moment time.Time) string { return moment.Local().Format(time.DateTime) }

func briefDuration(took time.Duration) string {
	switch {
	case took == 0:
		return ""
	case took < time.Second:
		return max(took.Round(time.Millisecond), time.Millisecond).String()
	}
	return took.Round(100 * time.Millisecond).String()
}
