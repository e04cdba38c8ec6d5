package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice-gitops/sluice/stages"
)

// gate lets a rendered run, whose inputs still hold, go on to apply once its
// dependencies are ready.
//
// The status is written first. It names the run, which fences out all older
// ones, and its inventory gains the rendered objects, so whatever the apply
// creates can be pruned even if the process and the log are lost halfway.
func (p *pass) gate(ctx context.Context) (time.Duration, error) {
	blocked, err := p.checkDependencies(ctx, p.run.Last().Revision)
	if err != nil {
		return 0, err
	}
	if blocked != nil {
		return p.showObstacle(blocked), nil
	}
	if stays, err := p.staysBehind(ctx); stays || err != nil {
		return probePause, err
	}
	if waiting := sooner(probePause, p.showProgress()); !p.reachable(recently()) {
		return waiting, nil
	}
	objects, found, err := payload(ctx, p.run, stages.ObjectsSlot)
	if err != nil {
		return 0, err
	}
	if !found && !p.deleting() {
		return 0, p.run.refuse(ctx, "the store has lost the rendered objects")
	}

	if cycle := p.ancestorAmong(ctx, objects); cycle != "" {
		return 0, p.run.refuse(ctx, "cycle of Kustomizations: "+cycle)
	}

	p.rendered = new(outlineFrom(objects))
	clearance, deletions, undecided, err := p.clear(ctx)
	if undecided || err != nil {
		return sooner(p.glance(), p.showProgress()), err
	}
	// A prune must see every object, to know a stale one that is also rendered under another name.
	if len(clearance.Delete)+len(clearance.Rivals) == 0 {
		if clearance.Unchanged, err = p.unchanged(ctx, objects); err != nil {
			return 0, err
		}
	}
	if deletions == nil && p.mayUphold(objects, clearance) {
		if err := p.uphold(ctx, objects); err != nil {
			return 0, err
		}
		return p.step(ctx)
	}
	payloads := p.engine.NewPayloads()
	if err = stages.ClearanceSlot.Put(ctx, payloads, clearance); err == nil && deletions != nil {
		err = deletionsSlot.Put(ctx, payloads, deletions)
	}
	if err != nil {
		return 0, err
	}
	before := p.object.Status.DeepCopy()
	p.admit(objects, deletions)
	wait := p.showProgress()
	if err := p.save(ctx); isTooLarge(err) {
		entries := len(inventoryOf(p.object))
		p.object.Status = *before
		return 0, p.run.refuse(ctx, fmt.Sprintf("the cluster cannot store a status with an inventory of %d objects: split the Kustomization", entries))
	} else if err != nil {
		return 0, err
	}
	return wait, p.run.openGate(ctx, applierOf(p.object), payloads)
}

// isTooLarge knows etcd's two refusals by their text, which is all that the API server passes on.
func isTooLarge(err error) bool {
	return err != nil && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max"))
}

// openGate follows the write of a status that names r.
func (r *run) openGate(ctx context.Context, saved applier, outputs *stages.Payloads) error {
	if saved.runs.AdmittedRun != r.id() {
		return r.refuse(ctx, "the cluster's "+saved.kind+" CRD drops status.admittedRun: run 'sluice install'")
	}
	return r.passThrough(ctx, stages.Gate, outputs, "admitted")
}

func (r *run) refuse(ctx context.Context, why string) error {
	return r.conclude(ctx, "", stages.Fail(meta.ReconciliationFailedReason, errors.New(why)))
}
