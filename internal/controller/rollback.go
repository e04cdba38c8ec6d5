package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// rollbackFailedReason is that of the Ready condition while a rollback cannot be had.
const rollbackFailedReason = "RollbackFailed"

// rollbackSlot is an input of a rollback's runs. It names what was asked for.
const rollbackSlot stages.Slot[string] = "rollback"

// rollback returns a digest of the rollback that r serves, or "".
func (r *run) rollback() string { return rollbackSlot.Digest(r.engine.Payloads(r.First())) }

// ErrNotApplied means that a run is no target for a rollback. A render that was
// refused must not reach the cluster by that road.
var ErrNotApplied = errors.New("it did not apply a render")

// RenderOf returns the event that holds what a rollback to the run would apply.
func RenderOf(recorded store.Run) (store.Entry, error) {
	applied, _ := recorded.Stage(string(stages.Apply))
	gate := slices.IndexFunc(recorded, func(entry store.Entry) bool { return entry.Next == string(stages.Gate) })
	if applied.Outcome != store.Succeeded || gate < 0 || recorded[gate].Payloads[string(stages.ObjectsSlot)] == "" {
		return store.Entry{}, ErrNotApplied
	}
	return recorded[gate], nil
}

// askedRollback returns the rollback that holds now, if one does. It goes by the
// source's status alone, so it needs neither the source's server nor its files.
func (p *pass) askedRollback(ctx context.Context) (*api.Rollback, error) {
	if member := p.object.Spec.Member; member != nil && member.BackTo != "" {
		if p.run.rollback() != "" && p.run.owner.Generation == p.object.Generation {
			return &api.Rollback{Run: p.run.First().Reuses, While: member.Revision}, nil
		}
		good, err := p.lastRunOf(ctx, member.BackTo)
		return &api.Rollback{Run: good, While: member.Revision}, err
	}
	text, found := p.object.Annotations[api.RollbackAnnotation]
	if !found {
		return nil, nil
	}
	asked, valid := api.ParseRollback(text)
	if !valid {
		return nil, &obstacle{rollbackFailedReason, fmt.Sprintf("the annotation %s must read 'RUN while REVISION', not %q", api.RollbackAnnotation, clip(text))}
	}
	if member := p.object.Spec.Member; member != nil { // a commit reaches it only in its wave
		if member.Revision != asked.While {
			return nil, nil
		}
		return &asked, nil
	}
	source, err := p.cachedSource(ctx, p.object.Spec.SourceRef.Kind, sourceOf(p.object))
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if !apierrors.IsNotFound(err) && source.GetArtifact() != nil && source.GetArtifact().Revision != asked.While {
		return nil, nil
	}
	return &asked, nil
}

// planRollback makes plan, which has its owner, apply a recorded render.
func (p *pass) planRollback(ctx context.Context, plan engine.Plan, asked api.Rollback) (engine.Plan, error) {
	refuse := func(why error) error {
		return &obstacle{rollbackFailedReason, fmt.Sprintf("cannot roll back to run %s: %v. To go on with the source: sluice rollback --release %s", asked.Run, why, namespacedName(p.object))}
	}
	render := p.run.First() // retention may drop the run itself while the hold lasts
	if p.run.rollback() == "" || render.Reuses != asked.Run {
		recorded, err := p.engine.Log.Run(ctx, asked.Run)
		if errors.Is(err, store.ErrNoRun) || err == nil && (recorded.First().Object != plan.Object || recorded.First().Run != asked.Run) {
			return plan, refuse(errors.New("the log has no such run of this Kustomization"))
		}
		if err != nil {
			return plan, err
		}
		if render, err = RenderOf(recorded); err != nil {
			return plan, refuse(err)
		}
	}
	inputs := withoutCircumstances(stages.NewPayloads(plan.Inputs.Content, render.Payloads)) // only the sketch has the owner yet
	stages.OwnerSlot.Refer(inputs, stages.OwnerSlot.Digest(plan.Inputs))
	spec, err := stages.SpecSlot.Get(ctx, inputs)
	if store.Lost(err) {
		return plan, refuse(err)
	}
	if err != nil {
		return plan, err
	}
	then := &api.Kustomization{ObjectMeta: p.object.ObjectMeta, Spec: spec.Kustomization}
	if clusterOf(then) != clusterOf(p.object) || then.Spec.ServiceAccountName != p.object.Spec.ServiceAccountName {
		return plan, refuse(errors.New("it had another spec.kubeConfig or spec.serviceAccountName"))
	}
	plan.Inputs, plan.Revision, plan.Reuses = inputs, render.Revision, asked.Run
	if checksHealth(then) {
		plan.Route = append(plan.Route, stages.Health)
	}
	return plan, errors.Join(rollbackSlot.Put(ctx, inputs, asked.Run), p.addAgent(ctx, inputs), p.noteCredentials(ctx, p.object, inputs))
}

// showRollback also removes the annotation of a hold that has ended, so that the
// return of an old revision cannot revive it.
func (p *pass) showRollback(ctx context.Context) error {
	p.object.Status.Rollback = p.rollback
	if p.rollback != nil || p.deleting() {
		return nil
	}
	return p.withdraw(ctx, p.object, api.RollbackAnnotation)
}

// withdraw removes an annotation that a command has set. One from Git would only come back.
func (a access) withdraw(ctx context.Context, object client.Object, annotation string) error {
	if _, found := object.GetAnnotations()[annotation]; !found || !slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == api.CommandFieldManager && strings.Contains(entry.FieldsV1.String(), annotation)
	}) {
		return nil
	}
	// The answer goes into a copy, since the object's status may have edits that are not saved yet.
	withdrawn, _ := object.DeepCopyObject().(client.Object)
	delete(withdrawn.GetAnnotations(), annotation)
	err := a.client.Patch(ctx, withdrawn, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
	object.SetAnnotations(withdrawn.GetAnnotations())
	object.SetResourceVersion(withdrawn.GetResourceVersion())
	object.SetManagedFields(withdrawn.GetManagedFields())
	return err
}
