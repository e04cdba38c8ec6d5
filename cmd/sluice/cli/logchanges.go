package cli

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// longestValue is how many characters of a value the text shows. JSON has them all.
const longestValue = 80

// listing prints what a query of the log found.
type listing view.Listing

// cut keeps the newest limit, or all for 0, and reports whether there were more.
func (l *listing) cut(limit int) bool {
	if limit == 0 || len(l.Runs)+len(l.Changes) <= limit {
		return false
	}
	l.Runs, l.Changes = l.Runs[max(len(l.Runs)-limit, 0):], l.Changes[max(len(l.Changes)-limit, 0):]
	return true
}

func (l listing) write(out *printer, format string) error {
	if format == "json" {
		return writeLogJSON(out.out, l)
	}
	return l.stream(out, format, true)
}

// stream prints one part of an endless listing. In JSON, each run or change is a line.
func (l listing) stream(out *printer, format string, first bool) (err error) {
	switch encoder := json.NewEncoder(out.out); {
	case format == "json":
		for _, run := range l.Runs {
			err = cmp.Or(err, encoder.Encode(run))
		}
		for _, change := range l.Changes {
			err = cmp.Or(err, encoder.Encode(change))
		}
		return err
	case l.Runs != nil:
		return writeRunTable(out.out, l.Runs, first)
	}
	for i, change := range l.Changes {
		if i == 0 || change.Run != l.Changes[i-1].Run {
			if i > 0 || !first {
				out.line()
			}
			out.line(bold(oneLine(change.Run)), plain("  %s  %s  %s", clockTime(change.Time), oneLine(ownerName(change.Owner)), oneLine(briefRevision(change.Revision))))
		}
		out.change(change)
	}
	return out.err
}

func (p *printer) change(change history.Change) {
	state := faint("  applied")
	if !change.Applied {
		state = yellow("  only rendered")
	}
	p.line(plain("  "), action(change.Action), plain(" %s", oneLine(change.Object)), state)
	if change.Cause != "" && len(change.Fields) == 0 {
		p.line(faint("    " + oneLine(change.Cause) + inStage(change.By)))
	}
	for _, field := range change.Fields {
		from, to := briefValue(field.From), briefValue(field.To)
		switch field.Op {
		case jsondoc.Add:
			from = "(none)"
		case jsondoc.Remove:
			to = "(none)"
		case jsondoc.Move:
			from, to = "(elsewhere in its list)", "(here)"
		case jsondoc.Replace:
		}
		p.line(plain("    "), cyan(oneLine(jsondoc.FieldName(field.Field))), plain(": %s → %s", from, to), faint("  "+oneLine(field.Cause)+inStage(&field.By)))
	}
}

func inStage(by *provenance.Author) string {
	if by == nil || by.Stage == "" {
		return ""
	}
	return ", in " + string(by.Stage)
}

// oneLine keeps a name from passing for another line.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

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
