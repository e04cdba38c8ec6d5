package output

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/store"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// longestValue is how many characters of a value the text shows. JSON has them all.
const longestValue = 80

// Listing prints the runs or the changes that a query of the log found.
func (p *Printer) Listing(listing view.Listing, format Format) error {
	if format == JSON {
		return writeLogJSON(p.out, listing)
	}
	return p.ListingPart(listing, format, true)
}

// ListingPart prints one part of a listing that is being followed. In JSON, each run or change is one line.
func (p *Printer) ListingPart(listing view.Listing, format Format, first bool) error {
	if format == JSON {
		return cmp.Or(writeJSONLines(p.out, listing.Runs), writeJSONLines(p.out, listing.Changes))
	}
	if listing.Runs != nil {
		return writeRunTable(p.out, listing.Runs, first)
	}
	for i, change := range listing.Changes {
		if i == 0 || change.Run != listing.Changes[i-1].Run {
			if i > 0 || !first {
				p.line()
			}
			p.line(bold(oneLine(change.Run)), plain("  %s  %s  %s", clockTime(change.Time), oneLine(runOwnerName(change.Owner, change.Target)), oneLine(briefRevision(change.Revision))))
			for _, remark := range remarksOn(ofRun(change.Requests, true), change.Gap) {
				p.line(yellow("  " + remark))
			}
		}
		p.change(change)
	}
	return p.err
}

func writeJSONLines[T any](out io.Writer, values []T) error {
	encoder := json.NewEncoder(out)
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return nil
}

// ofRun returns the requests that concern a whole run, or else those that approve the deletion of one object.
func ofRun(requests []store.Request, whole bool) []store.Request {
	return slices.DeleteFunc(slices.Clone(requests), func(request store.Request) bool { return whole == (request.Action == api.ApproveDeletionsAction) })
}

// commits prints the commit that has made a change, or the few that may have.
func (p *Printer) commits(indent string, found []commits.Commit) {
	for i, commit := range found {
		label := "commit "
		if i > 0 {
			label = "or     "
		}
		p.line(faint(indent + label + describeCommit(commit)))
	}
}

func (p *Printer) change(change history.Change) {
	state := faint("  applied")
	if !change.Applied {
		state = yellow("  only rendered")
	}
	p.line(plain("  "), action(change.Action), plain(" %s", oneLine(change.Object)), state)
	if change.Cause != "" && len(change.Fields) == 0 {
		p.line(faint("    " + oneLine(change.Cause) + inStage(change.By)))
		p.commits("    ", change.Commits)
	}
	for _, request := range ofRun(change.Requests, false) {
		p.line(yellow("    " + oneLine(strings.TrimPrefix(api.Request(request).String(), "deletions "))))
	}
	for i, field := range change.Fields {
		from := briefValue(field.From)
		to := briefValue(field.To)
		switch field.Op {
		case jsondoc.Add:
			from = "(none)"
		case jsondoc.Remove:
			to = "(none)"
		case jsondoc.Move:
			from = "(elsewhere in its list)"
			to = "(here)"
		case jsondoc.Replace:
		}
		p.line(plain("    "), cyan(oneLine(jsondoc.FieldName(field.Field))), plain(": %s → %s", from, to), faint("  "+oneLine(field.Cause)+inStage(&field.By)))
		if next := i + 1; next == len(change.Fields) || !slices.Equal(field.Commits, change.Fields[next].Commits) {
			p.commits("      ", field.Commits)
		}
	}
}

func inStage(by *provenance.Author) string {
	if by == nil || by.Stage == "" {
		return ""
	}
	return ", in " + string(by.Stage)
}

func briefValue(value any) string {
	if value == redact.Mask {
		return redact.Mask
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	text := []rune(strings.TrimSpace(encoded.String()))
	if len(text) > longestValue {
		return string(text[:longestValue]) + "…"
	}
	return string(text)
}
