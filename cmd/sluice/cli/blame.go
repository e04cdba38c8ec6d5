package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/internal/web"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

func newBlameCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "blame (PATH | --run ID) OBJECT",
		Short: "Show an object's final YAML, each line with the file, line and stage that last set it",
		Long: `Blame shows an object's final YAML, each line with the file, line and stage that
last set it. OBJECT is Kind/namespace/name or Kind/name. Secrets are masked.

With --charts, a line of a chart's object names its template and the values in
it, and a HelmRelease is followed by the layer that supplied each of its values.`,
		Example: `  sluice blame clusters/production Deployment/shop/cart`,
		Args:    checkout.recorded.pathOrRun(1),
	}
	checkout.registerWithRun(command)
	checkout.server.register(command.Flags())
	output := outputFlag(command, "text", "json")
	within := withinFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		path, query := checkout.pathAndSubject(args)
		return question[view.Blame]{
			ofRuns: func(s *session) (view.Blame, error) {
				return view.Scope{Report: s.Report, Within: *within}.Blame(query)
			},
			ofServer: func(ctx context.Context, server *web.Client, runs []string) (view.Blame, error) {
				return server.Blame(ctx, runs[0], query, *within)
			},
			show: func(c *console, blame view.Blame) error {
				if output.value == "json" {
					return c.stdout.json(blame)
				}
				for _, object := range blame.Objects {
					c.stdout.blame(object)
				}
				return nil
			},
		}.ask(command, &checkout, []string{path})
	}
	return command
}

// yamlColumn bounds how far long lines push the names of their authors.
const yamlColumn = 56

func (p *printer) blame(object view.ObjectBlame) {
	p.line(bold(object.Object), faint(" in "+object.Run))
	atWidth, stageWidth, textWidth := 0, len(stages.PostBuild), 0
	for _, line := range object.Lines {
		atWidth, stageWidth, textWidth = max(atWidth, len(line.At)), max(stageWidth, len(line.Stage)), max(textWidth, min(len(line.Text), yamlColumn))
	}
	for _, line := range object.Lines {
		style, by := yellow, ""
		if line.By == "" {
			style = faint
		} else if by = "  # " + line.By; line.Written != "" && line.Kind == stages.StepPatch {
			by += ", " + strings.Replace(line.Written, strings.Split(line.At, ":")[0]+":", "line ", 1)
		}
		p.line(style(line.At).padded(atWidth+2), style(string(line.Stage)).padded(stageWidth+2), plain("%s", line.Text).padded(textWidth), faint(by))
	}
	if object.Chart != "" {
		p.values(object.Chart, object.Values)
	}
}

// values prints which layer supplied each value that is not the chart's own.
func (p *printer) values(chart string, values []provenance.Value) {
	p.line()
	p.line(bold(phrase.Count(len(values), "value", "values")), faint(" over those of "+chart))
	atWidth, textWidth, texts := 0, 0, make([]string, len(values))
	for i, value := range values {
		texts[i] = jsondoc.FieldName(value.Path) + ": " + valueOrAbsent(value.Value, false)
		atWidth, textWidth = max(atWidth, len(value.At)), max(textWidth, min(len(texts[i]), yamlColumn))
	}
	for i, value := range values {
		p.line(yellow(value.At).padded(atWidth+2), plain("%s", texts[i]).padded(textWidth), faint("  # "+value.Layer))
	}
}

func withinFlag(command *cobra.Command) *string {
	return command.Flags().String("in", "", "look only in this Kustomization or HelmRelease, as `namespace/name`")
}

// pathAndSubject takes the two arguments in either order. PATH is the current folder if it is left out.
func (f *checkoutFlags) pathAndSubject(args []string) (path, subject string) {
	if len(args) == 1 {
		return ".", args[0]
	}
	_, firstErr := f.folder(args[0])
	if _, err := f.folder(args[1]); err == nil && firstErr != nil {
		return args[1], args[0]
	}
	return args[0], args[1]
}
