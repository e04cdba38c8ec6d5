package output

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages/kit/plainyaml"
)

// Objects prints the objects of all runs as a YAML stream.
func (p *Printer) Objects(report *findings.Report) error {
	out := bufio.NewWriterSize(p.out, 64<<10)
	var encoder plainyaml.Encoder
	for _, run := range report.Runs {
		comment := "# " + run.Kind + ": " + strings.ReplaceAll(Printable(run.Name), "\n", " ") + "\n"
		if run.Run.Spec.Plain {
			comment = ""
		}
		for _, object := range run.Objects {
			text, err := encoder.Encode(object.Object)
			if err != nil {
				return errors.Join(err, out.Flush())
			}
			_, _ = out.WriteString("---\n" + comment) // Flush reports the first failure
			_, _ = out.Write(text)
		}
	}
	return out.Flush()
}

// RecordedRender is the objects of a past run.
type RecordedRender struct {
	Owner    bus.Key
	Revision string
	Applied  bool
	Run      *provenance.Run
}

// maskedRender is the JSON of a [RecordedRender].
type maskedRender struct {
	Run      string            `json:"run"`
	Owner    bus.Key           `json:"owner"`
	Revision string            `json:"revision,omitempty"`
	Applied  bool              `json:"applied"`
	Objects  []json.RawMessage `json:"objects"`
}

// RecordedRenders prints the objects of past runs, with their secrets masked.
func (p *Printer) RecordedRenders(renders []RecordedRender, format Format) error {
	documents := []maskedRender{}
	for _, render := range renders {
		document := maskedRender{Run: render.Run.ID, Owner: render.Owner, Revision: render.Revision, Applied: render.Applied, Objects: []json.RawMessage{}}
		comment := fmt.Sprintf("# %s, run %s, revision %s", ownerName(render.Owner), render.Run.ID, render.Revision)
		for _, object := range render.Run.Rendered() {
			if format != JSON {
				p.write("---\n" + oneLine(Printable(comment)) + "\n" + object.YAML())
				continue
			}
			encoded, err := yaml.YAMLToJSON([]byte(object.YAML()))
			if err != nil {
				return err
			}
			document.Objects = append(document.Objects, encoded)
		}
		documents = append(documents, document)
	}
	if format != JSON {
		return p.err
	}
	return p.JSON(struct {
		Runs []maskedRender `json:"runs"`
	}{documents})
}
