package output

import (
	"bufio"
	"errors"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// Objects prints the objects of all runs as a YAML stream.
func (p *Printer) Objects(report *findings.Report) error {
	out := bufio.NewWriterSize(p.out, 64<<10)
	for _, run := range report.Runs {
		comment := "# " + run.Kind + ": " + strings.ReplaceAll(Printable(run.Name), "\n", " ") + "\n"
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
