package controller

import (
	"cmp"
	"context"
	"errors"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// deletionsSlot is an output of the gate, if the run has deletions that must be remembered.
const deletionsSlot stages.Slot[*api.Deletions] = "deletions"

// fold brings the status up to date with the log.
func (p *pass) fold(ctx context.Context) error {
	status := &p.object.Status
	if !p.ownsRun() || status.LastFinishedRun == p.run.id() || p.run.wasUpheld() && !p.run.ended() {
		return nil
	}
	if status.Inventory == nil && status.LastFinishedRun == "" && trigger(p.run.First().Reason) != onFirstSight {
		if err := p.foldEarlierRuns(ctx); err != nil {
			return err
		}
	}
	if err := p.noteBaseline(ctx); err != nil {
		return err
	}
	if p.run.finished() && !p.run.wasUpheld() { // first, since a failure is shown with the warning that explains it
		if err := p.foldWarnings(ctx); err != nil {
			return err
		}
	}
	return p.foldRun(ctx)
}

// foldEarlierRuns rebuilds a status that was wiped.
func (p *pass) foldEarlierRuns(ctx context.Context) error {
	var events store.Run
	for entry, err := range p.engine.Log.Events(ctx, p.run.First().Object, 0) {
		if err != nil || entry.Sequence >= p.run.First().Sequence {
			return err
		}
		if entry.Stage == store.Start {
			events = nil
		}
		if events = append(events, entry); !entry.Ended() || events.First().Stage != store.Start {
			continue
		}
		earlier := *p
		earlier.run = &run{Run: events, engine: p.engine}
		if earlier.run.owner, _, err = payload(ctx, earlier.run, stages.OwnerSlot); err == nil && earlier.run.owner.UID == p.object.UID {
			err = earlier.foldRun(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admit is what the gate does to the status.
func (p *pass) admit(objects kubeobj.Objects, deletions *api.Deletions) {
	status := &p.object.Status
	inventory := cmp.Or(status.Inventory, &kustomizev1.ResourceInventory{})
	status.Inventory = &kustomizev1.ResourceInventory{Entries: kubeobj.UniteInventories(inventory.Entries, objects.Inventory())}
	status.AdmittedRun, status.Deletions = p.run.id(), deletions
}

func (p *pass) foldRun(ctx context.Context) error {
	status := &p.object.Status
	if p.run.passed(stages.Gate) && status.AdmittedRun != p.run.id() {
		objects, _, objectsErr := payload(ctx, p.run, stages.ObjectsSlot)
		deletions, _, deletionsErr := payload(ctx, p.run, deletionsSlot)
		if err := errors.Join(objectsErr, deletionsErr); err != nil {
			return err
		}
		p.admit(objects, deletions)
	}
	applied, found, err := payload(ctx, p.run, stages.AppliedSlot)
	if err != nil {
		return err
	}
	if found {
		status.Inventory = &kustomizev1.ResourceInventory{Entries: kubeobj.UniteInventories(applied.Inventory)}
		if len(actionsOf(applied, ssa.CreatedAction, ssa.ConfiguredAction, ssa.DeletedAction)) > 0 {
			status.LastChangingRun = p.run.id()
		}
	}
	if err := p.foldClaims(ctx); err != nil {
		return err
	}
	if p.run.finished() {
		origin, _, err := payload(ctx, p.run, originSlot)
		if err != nil {
			return err
		}
		p.foldFinished(origin)
		p.run.finish(&status.RunStatus, p.wasQuiet(ctx))
	}
	return nil
}

// foldFinished is where a run that succeeded or failed enters the status, once.
func (p *pass) foldFinished(origin string) {
	status, last := &p.object.Status, p.run.Last()
	status.LastHandledReconcileAt = p.run.owner.RequestedAt
	p.showOutcome()
	if p.run.owner.Deleting {
		return
	}
	status.LastAttemptedRevision = last.Revision
	if last.Outcome == store.Succeeded {
		status.LastAppliedRevision, status.LastAppliedOriginRevision = last.Revision, origin
	}
	if p.run.passed(stages.Gate) {
		rendered := stages.ObjectsSlot.Digest(p.engine.Payloads(last))
		facts := map[string]string{"revision": last.Revision}
		if origin != "" {
			facts["originRevision"] = origin
		}
		status.History.Upsert(rendered, last.Time, p.run.took(), readyReason(last), facts)
	}
}

// ownsRun reports whether the newest run may speak for this object. It may not
// if it was for an earlier object of the same name, or if the status has
// admitted another run since, which a restored log knows nothing of.
func (p *pass) ownsRun() bool {
	status := p.object.Status
	return p.run.owner.UID == p.object.UID &&
		(!p.run.passed(stages.Gate) || status.AdmittedRun == p.run.id() || status.Inventory == nil ||
			p.run.wasUpheld() && status.AdmittedRun == p.run.First().Reuses)
}

// readyReason returns Flux's reason for the event that ended a run.
func readyReason(last store.Entry) string {
	if last.Outcome == store.Succeeded {
		return meta.ReconciliationSucceededReason
	}
	byStage := map[stages.Name]string{
		stages.Fetch:     meta.ArtifactFailedReason,
		stages.Gate:      meta.ReconciliationFailedReason,
		stages.Apply:     meta.ReconciliationFailedReason,
		stages.LivePlan:  meta.ReconciliationFailedReason,
		stages.LiveWrite: meta.ReconciliationFailedReason,
		stages.Health:    meta.HealthCheckFailedReason,
	}
	return cmp.Or(last.Reason, byStage[stages.Name(last.Stage)], meta.BuildFailedReason)
}
