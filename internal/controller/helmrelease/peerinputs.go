package helmrelease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
)

// HasRenderedInputs answers [prune.Snapshot.HasRenderedInputs].
func HasRenderedInputs(ctx context.Context, env *controller.Env, release *api.HelmRelease) (bool, error) {
	entry, err := env.Engine.Log.LastCallFor(ctx, controller.ApplierOf(release).Key, string(stages.Gate))
	if err != nil {
		return false, err
	}
	rendered := env.RunOf(entry)
	sameSpec, specErr := hasSameSpec(ctx, rendered, release)
	sameValues, valuesErr := hasSameValues(ctx, env, rendered, release)
	sameChart, chartErr := hasSameChart(ctx, env, rendered, release)
	return sameSpec && sameValues && sameChart, errors.Join(specErr, valuesErr, chartErr)
}

func hasSameSpec(ctx context.Context, rendered *controller.Run, release *api.HelmRelease) (bool, error) {
	spec, _, err := controller.Payload(ctx, rendered, stages.SpecSlot)
	if err != nil || spec.Release == nil {
		return false, err
	}
	present := release.Spec.HelmReleaseSpec
	present.Suspend = spec.Release.Spec.Suspend
	before, beforeErr := json.Marshal(spec.Release.Spec)
	now, nowErr := json.Marshal(present)
	return bytes.Equal(before, now), errors.Join(beforeErr, nowErr)
}

func hasSameValues(ctx context.Context, env *controller.Env, rendered *controller.Run, release *api.HelmRelease) (bool, error) {
	present := env.Engine.NewPayloads()
	if err := putValues(ctx, env, release, present); err != nil {
		return false, ignoreNotReady(err)
	}
	return stages.ValuesSlot.Digest(present) == stages.ValuesSlot.Digest(rendered.Payloads()), nil
}

func hasSameChart(ctx context.Context, env *controller.Env, rendered *controller.Run, release *api.HelmRelease) (bool, error) {
	view, err := source.Get(ctx, env, controller.ChartOf(release))
	if err != nil || chartLags(ctx, env, release) {
		return false, client.IgnoreNotFound(err)
	}
	if checkChartIsCurrent(view) != nil {
		return false, nil
	}
	artifact, _, err := source.Artifact(ctx, env, view)
	if err != nil {
		return false, ignoreNotReady(err)
	}
	return artifact.Tree == stages.TreeSlot.Digest(rendered.Payloads()), nil
}

func ignoreNotReady(err error) error {
	if _, notReady := errors.AsType[*decision.NotReadyError](err); notReady {
		return nil
	}
	return err
}
