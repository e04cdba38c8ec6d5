package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/commits"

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

// runOwnerName also names the cluster of a spec.kubeConfig.
func runOwnerName(owner bus.Key, target string) string {
	owner.Cluster = cmp.Or(target, owner.Cluster)
	return ownerName(owner)
}

// remarksOn returns what people have asked of a run, and what the log has lost before it.
func remarksOn(requests []store.Request, gap *store.Gap) (remarks []string) {
	for _, request := range requests {
		remarks = append(remarks, oneLine(api.Request(request).String()))
	}
	if gap != nil {
		remarks = append(remarks, "the log has lost earlier runs, the last of them "+gap.Run)
	}
	return remarks
}

func describeCommit(commit commits.Commit) string {
	text := fmt.Sprintf("%.8s by %s", commit.Hash, commit.Author)
	switch {
	case commit.Verified:
		text += ", signed with " + commit.Signer
	case commit.Signer != "":
		text += ", with an unverified signature of " + commit.Signer
	}
	return oneLine(text + ": " + commit.Subject)
}

func writeRunTable(out io.Writer, runs []view.Summary, withHeader bool) error {
	var rows [][]string
	if withHeader {
		rows = append(rows, []string{"ID", "OBJECT", "REVISION", "TRIGGER", "OUTCOME", "STARTED", "TOOK"})
	}
	for _, run := range runs {
		took := briefDuration(run.Took)
		if remarks := remarksOn(run.Requests, run.Gap); len(remarks) > 0 {
			took = cmp.Or(took, "-") + "  " + strings.Join(remarks, "; ")
		}
		rows = append(rows, []string{run.ID, runOwnerName(run.Object, run.Target), briefRevision(run.Revision), run.Trigger, stateOf(run), clockTime(run.Started), took})
	}
	return writeColumns(out, rows)
}

// Run prints the events of one run.
func (p *Printer) Run(run view.Run, format Format) error {
	if format == JSON {
		return writeLogJSON(p.out, run)
	}
	summary := run.Summary
	rows := [][]string{
		{"run", summary.ID},
		{"object", runOwnerName(summary.Object, summary.Target)},
		{"revision", summary.Revision},
		{"outcome", stateOf(summary)},
	}
	for _, commit := range run.Commits {
		rows = append(rows, []string{"commit", describeCommit(commit)})
	}
	for _, remark := range remarksOn(summary.Requests, summary.Gap) {
		rows = append(rows, []string{"note", remark})
	}
	for _, request := range summary.Requests {
		if len(request.Objects) > 0 {
			rows = append(rows, []string{"approved", oneLine(strings.Join(request.Objects, ", "))})
		}
	}
	rows = append(rows, nil, []string{"TIME", "STAGE", "OUTCOME", "TOOK", "DETAIL"})
	for _, event := range run.Events {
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
