package release

// Helm templates a chart in each install and upgrade. A template cannot be interrupted, and the run has recorded
// the output already, so Helm gets none to run.

import (
	"bytes"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/sluice-gitops/sluice/stages/internal/helm"
)

// hideTemplates leaves Helm one template, which prints the recorded notes.
func (render *rendered) hideTemplates(notes string) {
	render.templates = render.chart.Templates
	dropTemplates(render.chart)
	render.chart.Templates = []*common.File{{Name: helm.NotesFile, Data: []byte("{{ notes }}")}}
	render.config.CustomTemplateFuncs = template.FuncMap{"notes": func() string { return notes }}
}

func dropTemplates(c *chart.Chart) {
	c.Templates = nil
	for _, subchart := range c.Dependencies() {
		dropTemplates(subchart)
	}
}

// Run implements Helm's PostRenderer. Helm has templated by now, and has yet to write its record, so the chart gets
// its templates back. A record holds no subcharts.
func (render *rendered) Run(templated *bytes.Buffer) (*bytes.Buffer, error) {
	render.chart.Templates = render.templates
	return render.objects.Run(templated)
}
