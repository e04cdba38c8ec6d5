package findings

import (
	"path"
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// The limits on a chart that the server parses in its own process, outside the limits of a render.
const (
	maxChartInServer  = 8 << 20
	maxValuesInServer = 512 << 10
)

func (a *analysis) mayParseChart(run *provenance.Run) bool {
	if !a.InServer {
		return true
	}
	var total, parsedAsYAML int64
	for _, file := range run.Tree().Files {
		total += file.Size
		switch name := path.Base(file.Path); {
		case path.Ext(name) == ".tgz":
			return false // its unpacked size is not known
		case slices.Contains([]string{"values.yaml", "Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"}, name):
			parsedAsYAML += file.Size
		}
	}
	return run == a.runs[0] && total <= maxChartInServer && parsedAsYAML <= maxValuesInServer
}
