package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// pinRemotes returns the digest of the remote bases that the template leads to in an artifact, or "" if there
// are none, and when to fetch them again. A run of the Fleet fetches them, so that all clusters get the same.
// The error is a [decision.NotReadyError] until that run has succeeded.
func pinRemotes(ctx context.Context, env *controller.Env, f *fleetv1.Fleet, artifact filetree.Artifact) (string, time.Duration, error) {
	plan, err := fetchPlan(ctx, env, f, artifact)
	if err != nil {
		return "", 0, err
	}
	end, err := env.Engine.Log.LastCallFor(ctx, plan.Object, store.End)
	if err != nil {
		return "", 0, err
	}
	last := env.RunOf(end)
	last.Owner, _, err = controller.Payload(ctx, last, stages.OwnerSlot)
	if err != nil {
		return "", 0, err
	}
	fetched := last.Payloads()
	isCurrent := last.Owner.UID == f.UID && stages.SourceSlot.Equal(fetched, plan.Inputs) && stages.SpecSlot.Equal(fetched, plan.Inputs)
	next := decision.Followup{Trigger: decision.SourceChanged}
	if isCurrent {
		next = nextFetch(f, last, time.Now())
	}
	if next.Trigger != "" {
		if err := startFetch(ctx, env, plan, next.Trigger); err != nil {
			return "", 0, err
		}
	}
	switch {
	case !isCurrent:
		return "", 0, decision.NotReady(meta.ProgressingReason, "Looking for remote bases in %s", artifact.Revision)
	case !last.Succeeded():
		return "", next.After, decision.NotReady(meta.ArtifactFailedReason, "cannot fetch the remote bases of %s: %s", artifact.Revision, controller.Clip(end.Message))
	}
	return stages.RemotesSlot.Digest(fetched), next.After, nil
}

func fetchPlan(ctx context.Context, env *controller.Env, f *fleetv1.Fleet, artifact filetree.Artifact) (engine.Plan, error) {
	plan := engine.Plan{
		Object:   controller.KeyOf(controller.NewRef(fleetv1.Kind, f.Namespace, f.Name)),
		Route:    []stages.Name{stages.Fetch},
		Message:  "the Fleet looks for remote bases, to give all clusters the same",
		Revision: artifact.Revision,
		Inputs:   env.Engine.NewDeferredPayloads(),
	}
	spec := env.Options.SpecOf(&api.Kustomization{Spec: f.Spec.Template.Spec})
	spec.Plugins = nil
	return plan, errors.Join(
		stages.OwnerSlot.Put(ctx, plan.Inputs, controller.OwnerOf(f)),
		stages.SourceSlot.Put(ctx, plan.Inputs, sourcespec.Source{Artifact: &artifact}),
		stages.SpecSlot.Put(ctx, plan.Inputs, spec),
	)
}

// nextFetch says when the last fetch is due again. One that found no remote base never is.
func nextFetch(f *fleetv1.Fleet, last *controller.Run, now time.Time) decision.Followup {
	template := &f.Spec.Template.Spec
	switch {
	case last.Succeeded() && !stages.RemotesSlot.IsSet(last.Payloads()):
		return decision.Followup{}
	case last.Owner.RequestedAt != controller.OwnerOf(f).RequestedAt:
		return decision.Followup{Trigger: decision.Requested}
	}
	schedule := decision.Schedule{Interval: template.Interval.Duration, RetryInterval: decision.Sooner(template.GetRetryInterval(), failureStands)}
	return schedule.Next(last.Last().Event, now)
}

// startFetch does nothing while a fetch is under way. Its end leads to another reconcile.
func startFetch(ctx context.Context, env *controller.Env, plan engine.Plan, trigger decision.Trigger) error {
	newest, err := env.NewestRun(ctx, plan.Object)
	if err != nil || !newest.Ended() {
		return err
	}
	plan.Reason = string(trigger)
	plan.AfterQuiet = newest.Repeated() // the members' runs record what it found
	_, err = env.Engine.Start(ctx, plan)
	return err
}
