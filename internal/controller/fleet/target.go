package fleet

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

// target returns the rollout that is due, with its snapshot stored.
func (c *Controller) target(ctx context.Context, f *fleetv1.Fleet, view sourcespec.View, seen rollout.Observed) (fleetv1.Rollout, error) {
	snapshot, err := c.takeSnapshot(ctx, f)
	if err != nil {
		return fleetv1.Rollout{}, err
	}
	stored := c.env.Engine.Payloads(store.Entry{})
	var variables string
	if len(snapshot.Data) > 0 {
		// The log's digests are keyed, so the status gives no way to guess a value.
		err = rollout.SnapshotSlot.Put(ctx, stored, rollout.Snapshot{Data: snapshot.Data})
		variables = rollout.SnapshotSlot.Digest(stored)
	}
	if err := errors.Join(err, rollout.SnapshotSlot.Put(ctx, stored, snapshot)); err != nil {
		return fleetv1.Rollout{}, err
	}
	offer := rollout.New(f, *view.GetArtifact(), variables)
	offer.Inputs.Snapshot = rollout.SnapshotSlot.Digest(stored)

	compare := comparison{trials: trials{c.env, f}, view: view, offer: offer, snapshot: &snapshot, clusters: seen.Clusters}
	known := *f
	known.Status.Rollout.Inputs.Run, err = c.renderingRun(ctx, f.Status.Rollout, offer, seen.Members)
	target := rollout.Target(&known, offer, func(earlier fleetv1.Rollout) (alike bool) {
		if err == nil {
			alike, err = compare.rendersAlike(ctx, earlier)
		}
		return alike
	})
	return target, err
}

func (c *Controller) takeSnapshot(ctx context.Context, f *fleetv1.Fleet) (rollout.Snapshot, error) {
	snapshot := rollout.Snapshot{Template: f.Spec.Template.Spec, Overrides: f.Spec.Overrides, Data: map[string]map[string]stages.Variable{}}
	for _, reference := range variableSources(f) {
		data, err := reconciler.ReadData(ctx, c.env, f.Namespace, reference)
		if apierrors.IsNotFound(err) {
			continue // the members report it, unless it is optional
		}
		if err != nil {
			return snapshot, err
		}
		snapshot.Data[reference.Kind+"/"+reference.Name] = data
	}
	return snapshot, nil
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
