package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// sourcePoll is for a source's download, whose end no watch of the Fleet announces.
const sourcePoll = time.Second

// due is the rollout that a Fleet should be at.
type due struct {
	rollout fleetv1.Rollout
	// behind says why the rollout may not be the newest, if a fetch has failed.
	behind *decision.NotReadyError
	// lacksInputs says that the rollout is the current one only because the newest inputs are not at hand.
	lacksInputs bool
	// note says why a rollback holds, if that is not because the render is the rejected one.
	note string
	// wait, if set, is when to look again. It also comes with an error.
	wait time.Duration
}

// target returns the rollout that is due. While the inputs of the next cannot be fetched, that is the current one.
func (c *Controller) target(ctx context.Context, f *fleetv1.Fleet, view sourcespec.View, seen rollout.Observed) (due, error) {
	snapshot, wait, err := c.takeSnapshot(ctx, f, view)
	result := due{rollout: *f.Status.Rollout.DeepCopy(), wait: wait}
	notReady, isMissing := errors.AsType[*decision.NotReadyError](err)
	if !isMissing {
		if err == nil {
			result, err = c.rolloutOf(ctx, f, view, snapshot, seen)
			result.wait = decision.Sooner(result.wait, wait)
		}
		return result, err
	}
	result.lacksInputs = true
	current, err := ReadSnapshot(ctx, c.env, result.rollout.Inputs.Snapshot)
	canGoOn := current != nil && result.rollout.Inputs.Template == rollout.New(f, meta.Artifact{}, "").Inputs.Template
	switch {
	case err != nil:
	case notReady.InProgress() && !canGoOn:
		err = errRendering
	case !canGoOn:
		err = notReady
	case !notReady.InProgress():
		result.behind = notReady
	}
	return result, err
}

// rolloutOf stores a snapshot, and returns its rollout: the current one, if that renders the same.
func (c *Controller) rolloutOf(ctx context.Context, f *fleetv1.Fleet, view sourcespec.View, snapshot rollout.Snapshot, seen rollout.Observed) (due, error) {
	stored := c.env.Engine.Payloads(store.Entry{})
	pins, err := pinsOf(ctx, c.env, snapshot)
	if err := errors.Join(err, rollout.SnapshotSlot.Put(ctx, stored, snapshot)); err != nil {
		return due{}, err
	}
	offer := rollout.New(f, *view.GetArtifact(), pins)
	offer.Inputs.Snapshot = rollout.SnapshotSlot.Digest(stored)

	compare := comparison{trials: trials{c.env, f, seen.Clusters}, offer: offer, snapshot: &snapshot, members: seen.Members}
	known := *f
	known.Status.Rollout.Inputs.Run, err = c.renderingRun(ctx, f.Status.Rollout, offer, seen.Members)
	if err != nil {
		return due{}, err
	}
	target, err := compare.target(ctx, &known)
	if err == nil && len(snapshot.Renderer.Plugins) > 0 && offer.Inputs.Snapshot != f.Status.Rollout.Inputs.Snapshot {
		err = compare.trials.renderAll(ctx, &snapshot)
	}
	return target, err
}

// pinsOf returns the digest of a snapshot's inputs beside the Fleet and its source, or "" if it has
// none. The log's digests are keyed, so the status gives no way to guess a value.
func pinsOf(ctx context.Context, env *controller.Env, snapshot rollout.Snapshot) (string, error) {
	if len(snapshot.Data) == 0 && snapshot.Remotes == "" && snapshot.Renderer.Equal(rollout.Renderer{}) {
		return "", nil
	}
	unstored := env.Engine.NewDeferredPayloads()
	err := rollout.SnapshotSlot.Put(ctx, unstored, rollout.Snapshot{Data: snapshot.Data, Remotes: snapshot.Remotes, Renderer: snapshot.Renderer})
	return rollout.SnapshotSlot.Digest(unstored), err
}

// takeSnapshot also returns when to take the next. The error is a [decision.NotReadyError] while files are missing.
func (c *Controller) takeSnapshot(ctx context.Context, f *fleetv1.Fleet, view sourcespec.View) (snapshot rollout.Snapshot, wait time.Duration, err error) {
	snapshot = rollout.Snapshot{Template: f.Spec.Template.Spec, Overrides: f.Spec.Overrides, Renderer: currentRenderer(c.env, f)}
	snapshot.Artifact, err = source.ShownArtifact(ctx, c.env, view)
	if err != nil {
		return snapshot, sourcePoll, err
	}
	snapshot.Remotes, wait, err = pinRemotes(ctx, c.env, f, snapshot.Artifact)
	if err == nil {
		snapshot.Data, err = c.readVariables(ctx, f)
	}
	return snapshot, wait, err
}

func (c *Controller) readVariables(ctx context.Context, f *fleetv1.Fleet) (map[string]map[string]stages.Variable, error) {
	all := map[string]map[string]stages.Variable{}
	for _, reference := range variableSources(f) {
		data, err := reconciler.ReadData(ctx, c.env, f.Namespace, reference)
		if apierrors.IsNotFound(err) {
			continue // the members report it, unless it is optional
		}
		if err != nil {
			return nil, err
		}
		all[reference.Kind+"/"+reference.Name] = data
	}
	return all, nil
}

func variableSources(object client.Object) (references []controller.Reference) {
	f, _ := object.(*fleetv1.Fleet)
	if postBuild := f.Spec.Template.Spec.PostBuild; postBuild != nil {
		for _, from := range postBuild.SubstituteFrom {
			references = append(references, controller.Reference{Kind: from.Kind, Name: from.Name})
		}
	}
	return references
}

// ReadSnapshot returns the snapshot with a digest, or nil if the log lacks it.
func ReadSnapshot(ctx context.Context, env *controller.Env, digest string) (*rollout.Snapshot, error) {
	holder := env.RunOf(store.Entry{Event: store.Event{Payloads: map[string]string{string(rollout.SnapshotSlot): digest}}})
	snapshot, found, err := controller.Payload(ctx, holder, rollout.SnapshotSlot)
	if !found {
		return nil, err
	}
	return &snapshot, nil
}

// renderingRun returns the id of a run that rendered the current rollout, or "". It looks
// again for each new offer, since retention may have dropped the run that it knew.
func (c *Controller) renderingRun(ctx context.Context, current, offer fleetv1.Rollout, members map[string]*api.Kustomization) (string, error) {
	if current.Inputs.Run != "" && current.Inputs.Snapshot == offer.Inputs.Snapshot && current.Revision == offer.Revision {
		return current.Inputs.Run, nil
	}
	for _, member := range members {
		if member.Spec.Member.Rollout != current.ID {
			continue
		}
		render, err := c.env.Engine.Log.LastCallFor(ctx, controller.RunKey(member), string(stages.Gate))
		if err != nil {
			return "", err
		}
		spec, _, err := controller.Payload(ctx, c.env.RunOf(render), stages.SpecSlot)
		if err != nil {
			return "", err
		}
		if then := spec.Kustomization.Member; then != nil && then.Rollout == current.ID {
			return render.Run, nil
		}
	}
	return current.Inputs.Run, nil
}
