package findings

import (
	"cmp"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// noteTitle returns the title of a finding that a stage or the preview recorded.
func noteTitle(code stages.Code) string {
	return cmp.Or(map[stages.Code]string{
		stages.LiveValuesLost:   "the values from before a live patch are lost",
		stages.KeyUnknown:       "unknown field",
		stages.VariableUnknown:  "variables are left as written",
		stages.SOPSEncrypted:    "an object stays encrypted",
		stages.SourceAssumed:    "the checkout stands in for a source",
		stages.SourceUnverified: "a source is rendered unverified",
		stages.RunSkipped:       "a Kustomization is skipped",
		stages.FleetUnrendered:  "a Fleet is not rendered",
		stages.ChartVolatile:    "a chart uses randomness or the clock",
		stages.LookupUnanswered: "a chart looks into the cluster",
		stages.ValuesUnknown:    "values are left out",
		stages.SpecRefused:      "Sluice would stall on this spec",
		stages.ClusterAssumed:   "a cluster's labels are not known",
	}[code], string(code))
}

// positionOf returns the position of a recorded finding. A plug-in names a field instead, so its
// finding goes where that field, or the nearest one above it, was written.
func positionOf(run *provenance.Run, finding stages.Finding) stages.Position {
	if finding.Object == nil {
		return finding.At
	}
	o := run.AllObjects()[*finding.Object]
	pointer := finding.Field
	for !o.Has(pointer) {
		pointer = pointer[:strings.LastIndex(pointer, "/")]
	}
	return o.Position(pointer)
}
