package release

// A rollback that a person asks for is an upgrade to the chart, values and objects of an earlier run. Helm's own
// rollback would not do: it needs a revision that maxHistory may have dropped. That one serves remediate.go.

import (
	"context"
	"encoding/json"

	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

func (r *reconciliation) isRollback() bool { return stages.RollbackSlot.IsSet(r.job.Payloads) }

// admittedSetting returns the revision for which the gate judged the run.
func (r *reconciliation) admittedSetting(ctx context.Context, answers helmspec.Answers) (helmspec.Setting, error) {
	if !r.isRollback() {
		return answers.Setting, nil
	}
	forecast, err := stages.ForecastSlot.Get(ctx, r.job.Payloads)
	return helmspec.Setting{Revision: forecast.Revision, Upgrade: forecast.Upgrade}, err
}

// forRollback leaves Helm nothing to template, since the templates ran for another revision and may fail for this one.
// It also restores the values that the earlier run had preserved.
func (render *rendered) forRollback(setting helmspec.Setting) error {
	dropTemplates(render.chart)
	if setting.Preserved == nil {
		return nil
	}
	var preserved map[string]any
	if err := json.Unmarshal(setting.Preserved.Supplied, &preserved); err != nil {
		return err
	}
	render.values = util.CoalesceTables(render.values, preserved)
	return nil
}

func dropTemplates(c *chart.Chart) {
	c.Templates = nil
	for _, subchart := range c.Dependencies() {
		dropTemplates(subchart)
	}
}
