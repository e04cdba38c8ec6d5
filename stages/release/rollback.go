package release

// A rollback that a person asks for is an upgrade to the chart, values and objects of an earlier run. Helm's own
// rollback would not do: it needs a revision that maxHistory may have dropped. That one serves remediate.go.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/chart/common/util"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

func (r *reconciliation) isRollback() bool { return stages.RollbackSlot.IsSet(r.job.Payloads) }

// rollbackPoll is how often an action that takes long looks for a request to roll back.
const rollbackPoll = 2 * time.Second

// yieldToRollback interrupts the run once a person asks for a rollback, so that it need not wait for a
// hook or an object that hangs. It returns when ctx ends.
func yieldToRollback(ctx context.Context, hub client.Reader, admitted *api.HelmRelease, interrupt context.CancelCauseFunc) {
	known := cmp.Or(admitted.Status.Rollback, &api.Rollback{}).Run
	_ = wait.PollUntilContextCancel(ctx, rollbackPoll, false, func(ctx context.Context) (bool, error) { // it fails only as ctx ends
		live := &api.HelmRelease{}
		_ = hub.Get(ctx, client.ObjectKeyFromObject(admitted), live) // the next look may succeed
		requested, valid := api.ParseRollback(live.Annotations[api.RollbackAnnotation])
		// An annotation from Git stays after its rollback has ended.
		isNew := requested.Run != known && kubeobj.IsAnnotatedBy(live, api.CommandFieldManager, api.RollbackAnnotation)
		if valid && isNew {
			interrupt(fmt.Errorf("%w: a rollback was requested", stages.ErrSuperseded))
		}
		return false, nil
	})
}

// admittedSetting returns the revision for which the gate judged the run.
func (r *reconciliation) admittedSetting(ctx context.Context, answers helmspec.Answers) (helmspec.Setting, error) {
	if !r.isRollback() {
		return answers.Setting, nil
	}
	forecast, err := stages.ForecastSlot.Get(ctx, r.job.Payloads)
	return helmspec.Setting{Revision: forecast.Revision, Upgrade: forecast.Upgrade}, err
}

// forRollback restores the values that the earlier run had preserved.
func (render *rendered) forRollback(setting helmspec.Setting) error {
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
