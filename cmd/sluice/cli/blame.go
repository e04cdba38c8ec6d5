package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/internal/engine/explain"
	"github.com/sluice-gitops/sluice/internal/stages"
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
	output := outputFlag(command, "text", "json")
	within := withinFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		path, query := checkout.pathAndSubject(args)
		return checkout.withRuns(command, []string{path}, func(s *session) error {
			objects, err := s.findObjects(query, *within)
			if err != nil {
				return err
			}
			var document blameDocument
			for _, object := range objects {
				if object.Final == nil {
					return fmt.Errorf("%s does not reach the end of %s: see sluice explain", object.Name(), object.Run().Label())
				}
				lines, err := object.Blame()
				if err = errors.Join(err, object.Run().Err()); err != nil {
					return err
				}
				found := blamed{Object: object.Name(), Run: object.Run().Label(), Lines: lines}
				if release := explain.ReleaseOf(runsOf(s.Report), object); release != nil {
					found.Chart, found.Values = release.Chart(), release.Values()
				}
				document.Objects = append(document.Objects, found)
			}
			if output.value == "json" {
				return s.console.stdout.json(document)
			}
			for _, object := range document.Objects {
				s.console.stdout.blame(object)
			}
			return nil
		})
	}
	return command
}

type blameDocument struct {
	Objects []blamed `json:"objects"`
}

type blamed struct {
	Object string         `json:"object"`
	Run    string         `json:"run"`
	Lines  []explain.Line `json:"lines"`
	// Chart and Values are set for a HelmRelease that was rendered.
	Chart  string          `json:"chart,omitempty"`
	Values []explain.Value `json:"values,omitempty"`
}

// yamlColumn bounds how far long lines push the names of their authors.
const yamlColumn = 56

func (p *printer) blame(object blamed) {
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
func (p *printer) values(chart string, values []explain.Value) {
	p.line()
	p.line(bold(stages.Count(len(values), "value", "values")), faint(" over those of "+chart))
	atWidth, textWidth, texts := 0, 0, make([]string, len(values))
	for i, value := range values {
		texts[i] = stages.FieldName(value.Path) + ": " + valueOrAbsent(value.Value, false)
		atWidth, textWidth = max(atWidth, len(value.At)), max(textWidth, min(len(texts[i]), yamlColumn))
	}
	for i, value := range values {
		p.line(yellow(value.At).padded(atWidth+2), plain("%s", texts[i]).padded(textWidth), faint("  # "+value.Layer))
	}
}

func withinFlag(command *cobra.Command) *string {
	return command.Flags().String("in", "", "look only in this Kustomization or HelmRelease, as `namespace/name`")
}

func isWithin(run *explain.RunReport, within string) bool {
	return within == "" || within == run.Name || within == run.Run.Label()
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

func (s *session) findObjects(query, within string) ([]*explain.Object, error) {
	var found []*explain.Object
	var names []string
	for _, run := range s.Runs {
		if isWithin(run, within) {
			found = append(found, run.Run.Find(query)...)
			for _, object := range run.Run.Rendered() {
				names = append(names, object.Name())
			}
		}
	}
	if lasting := slices.DeleteFunc(slices.Clone(found), func(o *explain.Object) bool { return o.Final == nil }); len(lasting) > 0 {
		return lasting, nil
	}
	switch {
	case len(found) > 0:
		return found, nil
	case len(names) == 0:
		return nil, fmt.Errorf("no run renders %s", query)
	}
	nearest := slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(a, query) - levenshtein.ComputeDistance(b, query)
	})
	return nil, fmt.Errorf("no run renders %s; the nearest is %s", query, nearest)
}
