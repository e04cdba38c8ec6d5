package output

import (
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Blame prints the result of sluice blame.
func (c *Console) Blame(blame view.Blame, format Format) error {
	if format == JSON {
		return c.Stdout.JSON(blame)
	}
	for _, object := range blame.Objects {
		c.Stdout.blame(object)
	}
	return nil
}

// yamlColumn is the most that the column of YAML is padded to.
const yamlColumn = 56

func (p *Printer) blame(object view.ObjectBlame) {
	p.line(bold(object.Object), faint(" in "+object.Run))
	var atWidth, textWidth int
	stageWidth := len(stages.PostBuild)
	for _, line := range object.Lines {
		atWidth = max(atWidth, len(line.At))
		stageWidth = max(stageWidth, len(line.Stage))
		textWidth = max(textWidth, min(len(line.Text), yamlColumn))
	}
	for _, line := range object.Lines {
		style := yellow
		if line.By == "" {
			style = faint
		}
		p.line(style(line.At).padded(atWidth+2), style(string(line.Stage)).padded(stageWidth+2), plain("%s", line.Text).padded(textWidth), faint(authorComment(line)))
	}
	if object.Chart != "" {
		p.values(object.Chart, object.Values)
	}
}

// values prints which layer supplied each value that is not the chart's own.
func (p *Printer) values(chart string, values []provenance.Value) {
	p.line()
	p.line(bold(phrase.Count(len(values), "value", "values")), faint(" over those of "+chart))
	var atWidth, textWidth int
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = jsondoc.FieldName(value.Path) + ": " + valueOrAbsent(value.Value, false)
		atWidth = max(atWidth, len(value.At))
		textWidth = max(textWidth, min(len(texts[i]), yamlColumn))
	}
	for i, value := range values {
		p.line(yellow(value.At).padded(atWidth+2), plain("%s", texts[i]).padded(textWidth), faint("  # "+value.Layer))
	}
}

// authorComment returns the comment that follows a line of YAML, or "" if the line has no author.
func authorComment(line provenance.Line) string {
	if line.By == "" {
		return ""
	}
	comment := "  # " + line.By
	if line.Written != "" && line.Kind == stages.StepPatch {
		file, _, _ := strings.Cut(line.At, ":")
		comment += ", " + strings.Replace(line.Written, file+":", "line ", 1)
	}
	return comment
}
