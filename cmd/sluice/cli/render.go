package cli

import (
	"bufio"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages"
)

func newRenderCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "render PATH",
		Short: "Print the objects of a folder and of every Flux Kustomization below it",
		Long: `Render builds PATH as kustomize would, then every Flux Kustomization in the
output, at any depth. With --charts it renders the HelmReleases too. It needs no
cluster. With -o json it also prints what each patch did, and all findings.`,
		Example: `  sluice render clusters/production
  sluice render clusters/production --offline --var domain=example.com -o json`,
		Args: cobra.ExactArgs(1),
	}
	checkout.register(command)
	output := outputFlag(command, "yaml", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		return checkout.withReport(command, args[0], func(s *session) error {
			if output.value == "json" {
				return s.console.stdout.json(s.Report)
			}
			if err := s.printObjects(); err != nil {
				return err
			}
			for _, finding := range gather(s.Report) {
				if finding.Severity == stages.Warning || limitsTheRender(finding.Code) {
					s.console.stderr.finding(finding.Finding)
				}
			}
			return nil
		})
	}
	return command
}

// limitsTheRender reports whether a note says that the output is less than a cluster would get.
func limitsTheRender(code stages.Code) bool {
	return slices.Contains([]stages.Code{stages.RunSkipped, stages.SourceAssumed, stages.VariableUnknown, stages.SOPSEncrypted, stages.FleetUnrendered, stages.ClusterAssumed, stages.ValuesUnknown, stages.LookupUnanswered}, code)
}

func (s *session) printObjects() error {
	out := bufio.NewWriterSize(s.console.stdout.out, 64<<10)
	for _, run := range s.Runs {
		comment := "# " + run.Kind + ": " + strings.ReplaceAll(printable(run.Name), "\n", " ") + "\n"
		if run.Run.Spec.Plain {
			comment = ""
		}
		for _, object := range run.Objects {
			text, err := yaml.Marshal(object.Object)
			if err != nil {
				return errors.Join(err, out.Flush())
			}
			_, _ = out.WriteString("---\n" + comment) // Flush reports the first failure
			_, _ = out.Write(text)
		}
	}
	return out.Flush()
}
