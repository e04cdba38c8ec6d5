// Package lookup is the stage that records what a chart's templates learn from
// outside: the cluster's capabilities, the answers to lookup, random values and
// the time. The stages after it, and a replay, then need neither a cluster nor luck.
package lookup

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
)

// Survey asks the cluster of a job's HelmRelease for its version, its APIs and the
// release's next revision, and returns a lookup that acts as the release's user.
type Survey func(ctx context.Context, job *stages.Job) (stages.Setting, stages.LookupFunc, error)

// Stage templates the chart once to learn what it asks, and fills [stages.AnswersSlot].
type Stage struct {
	// Survey is nil where there is no cluster.
	Survey Survey
}

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	release, err := helm.Load(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	earlier, err := stages.EarlierAnswersSlot.Get(ctx, job.Payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return stages.Result{}, err
	}
	setting := helm.Offline(*release.Spec.Release)
	var lookup stages.LookupFunc
	if s.Survey != nil {
		if setting, lookup, err = s.Survey(ctx, job); err != nil {
			return stages.Result{}, err
		}
	}
	setting.Helm = helm.ThisVersion()
	script := helm.Recording(setting, lookup, earlier.Volatile)
	if values, err := release.Values(); err == nil { // build reports what is wrong, so that a replay can too
		if prepared, err := release.Prepare(setting, values); err == nil {
			_, _ = release.Render(ctx, prepared, script)
		}
	}
	script.Answers.Setting.APIVersions = slices.Compact(slices.Sorted(slices.Values(script.Answers.Setting.APIVersions)))
	return stages.Result{}, stages.AnswersSlot.Put(ctx, job.Payloads, script.Answers)
}
