package output

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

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

func writeRunTable(out io.Writer, runs []view.Summary, withHeader bool) error {
	var rows [][]string
	if withHeader {
		rows = append(rows, []string{"ID", "OBJECT", "REVISION", "TRIGGER", "OUTCOME", "STARTED", "TOOK"})
	}
	for _, run := range runs {
		rows = append(rows, []string{run.ID, ownerName(run.Object), briefRevision(run.Revision), run.Trigger, stateOf(run), clockTime(run.Started), briefDuration(run.Took)})
	}
	return writeColumns(out, rows)
}

// Run prints the events of one run.
func (p *Printer) Run(run store.Run, format Format) error {
	if format == JSON {
		return writeLogJSON(p.out, view.ShowRun(run))
	}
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
	return writeColumns(p.out, rows)
}

// writeLogJSON differs from [Printer.JSON] in that it escapes HTML characters, as the web API does.
func writeLogJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
