package source

import (
	"context"
	"errors"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// fetchRecord is what the log knows of a source.
type fetchRecord struct {
	run     *controller.Run
	earlier sourcespec.Earlier
	details sourcespec.SourceDetails
	// artifact is the last good one. It is zero if the log has none to use.
	artifact sourcespec.StoredArtifact
	// behind marks a log, such as a restored backup, that has not seen the artifact
	// in the status. To apply the log's own artifact would take the cluster back in time.
	behind bool
}

func refOf(view sourcespec.View) controller.Ref {
	return controller.NewRef(view.Kind.Name, view.GetNamespace(), view.GetName())
}

func readRecord(ctx context.Context, env *controller.Env, view sourcespec.View) (fetchRecord, error) {
	run, err := env.NewestRun(ctx, controller.KeyOf(refOf(view)))
	if err != nil {
		return fetchRecord{}, err
	}
	return recordOf(ctx, run, view)
}

// readArtifactRecord is [readRecord] for the many users of one source. They need not ask NATS
// while the log, as this process last saw it, has the artifact that the status shows.
func readArtifactRecord(ctx context.Context, env *controller.Env, view sourcespec.View) (fetchRecord, error) {
	run, err := env.RecentRun(ctx, controller.KeyOf(refOf(view)))
	if err != nil {
		return fetchRecord{}, err
	}
	known, err := recordOf(ctx, run, view)
	isShown := known.artifact.Exists() && known.artifact.Version() == sourcespec.VersionOf(view.GetArtifact())
	if err != nil || isShown {
		return known, err
	}
	return readRecord(ctx, env, view)
}

func recordOf(ctx context.Context, run *controller.Run, view sourcespec.View) (_ fetchRecord, err error) {
	if run.Owner.UID != view.GetUID() {
		return fetchRecord{run: run}, nil
	}
	earlier, _, earlierErr := controller.Payload(ctx, run, stages.EarlierSlot)
	details, _, detailsErr := controller.Payload(ctx, run, stages.SourceDetailsSlot)
	known := fetchRecord{run: run, earlier: earlier, details: details, artifact: earlier.Kept}
	if run.Succeeded() {
		known.artifact, err = known.fetchedArtifact(ctx, view)
	}
	if err := errors.Join(earlierErr, detailsErr, err); err != nil {
		return fetchRecord{}, err
	}
	shown := sourcespec.VersionOf(view.GetArtifact())
	unseen := shown.Digest != "" && shown != earlier.Shown && shown != known.artifact.Version()
	lost := run.Succeeded() && !known.artifact.Exists()
	if unseen || lost {
		return fetchRecord{run: run, behind: true}, nil
	}
	return known, nil
}

// fetchedArtifact returns the artifact of a run that has succeeded.
func (f fetchRecord) fetchedArtifact(ctx context.Context, view sourcespec.View) (sourcespec.StoredArtifact, error) {
	packed, _, err := controller.Payload(ctx, f.run, stages.ArchiveSlot)
	artifact := sourcespec.StoredArtifact{Archive: packed, Revision: f.run.Last().Revision, Metadata: f.details.Metadata, Commits: f.details.Commits}
	if view.Input.Chart != nil {
		artifact.Chart = f.details.Chart
		artifact.Generation = f.run.Owner.Generation
	}
	if f.earlier.Suspended {
		artifact.Revision = f.earlier.Shown.Revision
	}
	return artifact, err
}

// wasQuiet reports whether the run repeated the one before it, and found nothing new.
func (f fetchRecord) wasQuiet() bool {
	sameArtifact := f.artifact.Exists() && f.artifact.Version() == f.earlier.Kept.Version()
	nothingNew := f.run.Failed() || sameArtifact
	return f.run.Repeated() && nothingNew
}

// startFetch ends run, and starts one that only fetches.
func startFetch(ctx context.Context, env *controller.Env, run *controller.Run, plan engine.Plan, trigger decision.Trigger) error {
	if err := run.Supersede(ctx, trigger.Message()); err != nil {
		return err
	}
	plan.Route = []stages.Name{stages.Fetch}
	plan.Reason = string(trigger)
	plan.Message = trigger.Message()
	_, err := env.Engine.Start(ctx, plan)
	return err
}
