package build

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Chart templates a HelmRelease's chart, with the answers that lookup has
// recorded, and traces which layer of values went to which field.
type Chart struct {
	// Charts, if set, caches the charts that releases share. A replay has no cache.
	Charts *Charts
}

// Charts caches recently loaded charts, for all the stages of a process. Its zero value is empty.
type Charts = helm.Charts

// Run implements [stages.Stage].
func (c Chart) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	release, releaseErr := helm.Load(ctx, job, c.Charts)
	answers, answersErr := stages.AnswersSlot.Get(ctx, job.Payloads)
	if err := errors.Join(releaseErr, answersErr); err != nil {
		return stages.Result{}, err
	}
	trace, err := kustomize.Run(ctx, job, stages.Build, func(render *kustomize.Render) error {
		return release.Fail(answers.Setting, template(ctx, release, answers, render))
	})
	result := kustomize.Summary(trace)
	result.Summary += " from " + release.String()
	return result, err
}

func template(ctx context.Context, release *helm.Release, answers helmspec.Answers, render *kustomize.Render) error {
	documents, prepared, err := release.Documents(ctx, answers)
	if err != nil {
		return err
	}
	crds, dropped, err := release.CRDs(prepared)
	if err != nil {
		return err
	}
	trace, loadErr := render.LoadChart(slices.Concat(crds, documents))
	trace.Chart = release.String()
	trace.Findings = append(trace.Findings, dropped...)
	// Trace the values even after an error: the partial trace is stored, and must mark its secrets.
	return errors.Join(loadErr, release.TraceValues(ctx, answers, trace, render.ChartObjects))
}
