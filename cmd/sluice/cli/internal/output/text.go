package output

import (
	"cmp"
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Printable escapes control characters, so that text from a repository or a cluster cannot
// control the terminal. It keeps line breaks and tabs.
func Printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// oneLine escapes line breaks, so that a name cannot look like another line of output.
func oneLine(text string) string { return strings.ReplaceAll(text, "\n", `\n`) }

// listSome joins the first three names, and counts the others.
func listSome(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:shown], ", ") + " and " + phrase.Count(len(names)-shown, "other", "others")
}

func valueOrAbsent(value any, absent bool) string {
	if absent {
		return "absent"
	}
	encoded, _ := json.Marshal(value) // it was decoded from JSON
	return string(encoded)
}

// writeColumns prints rows as an aligned table. Only a row's last cell can have several lines,
// which stay in its column, so no cell can look like another row.
func writeColumns(out io.Writer, rows [][]string) error {
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			cell = strings.ReplaceAll(Printable(cmp.Or(cell, "-")), "\t", " ")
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
