package controller

import (
	"context"
	"strings"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
)

// sparedWarnings names the parts of Flux that the run did not apply, and what it would not prune.
func (p *pass) sparedWarnings(ctx context.Context) (warnings []api.Warning, err error) {
	applied, _, err := payload(ctx, p.run, stages.AppliedSlot)
	warn := func(objects []string, why, fix string) {
		if len(objects) > 0 {
			warnings = append(warnings, api.Warning{Code: string(stages.FluxLeftAlone), Message: clip(why + ": " + p.run.redact(ctx, strings.Join(objects, ", "))), Fix: fix})
		}
	}
	warn(applied.Replaced, "not applied, since Sluice stands in for these parts of Flux",
		"remove them from the repository once you will not go back; that deletes no workload")
	warn(applied.Unpruned, "no longer managed and not pruned, since that could delete workloads or stop their delivery",
		"delete by hand what nothing needs")
	return warnings, err
}
