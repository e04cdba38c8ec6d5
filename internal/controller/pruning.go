package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/ssa"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// A wait for other Kustomizations looks again at pauses that grow between these.
const (
	firstGlance = 25 * time.Millisecond
	lastGlance  = 5 * time.Second
)

// clear decides what the run at the gate may delete and take, unless others are rendering, which may change that.
func (p *pass) clear(ctx context.Context) (clearance stages.Clearance, deletions *api.Deletions, undecided bool, err error) {
	found, err := p.findRivals(ctx)
	if err != nil {
		return clearance, nil, true, err
	}
	if rendering, err := p.rivalIsRendering(ctx, found); err != nil || rendering && time.Since(p.run.First().Time) < p.object.Spec.GetTimeout() {
		return clearance, nil, true, err
	}
	v, err := p.judgeDeletions(ctx)
	if !p.deleting() {
		deletions = v.status()
	}
	return stages.Clearance{Delete: v.due(), Rivals: found.byID(), HelmReplaced: p.scope.Helm && !p.object.Spec.HasAgent()}, deletions, v.progress == rendering, err
}

func (p *pass) glance() time.Duration { return glanceAfter(p.run.Last().Time) }

func glanceAfter(began time.Time) time.Duration {
	return min(max(time.Since(began)/4, firstGlance), lastGlance)
}

// followUp looks again at what the run left to others or did not delete, and starts another if there is more to do.
func (p *pass) followUp(ctx context.Context, plan engine.Plan) (started bool, wait time.Duration, err error) {
	if !p.run.hasWritten() {
		return false, 0, nil
	}
	own, err := p.outlineOf(ctx, p.object)
	if own == nil {
		return false, 0, err
	}
	p.rendered = own
	found, err := p.findRivals(ctx)
	if err != nil {
		return false, 0, err
	}
	v, err := p.judgeDeletions(ctx)
	if err != nil {
		return false, 0, err
	}
	p.object.Status.Deletions = v.status()
	p.showRivals(ctx, found)
	p.showHeld()
	reason, err := p.unfinished(ctx, v, found)
	switch {
	case reason != "" && err == nil:
		wait, err = p.start(ctx, plan, reason)
		return true, wait, err
	case v.progress > stuck:
		wait = p.glance()
	}
	return false, wait, err
}

func (p *pass) unfinished(ctx context.Context, v verdict, found rivals) (trigger, error) {
	cleared, known, err := payload(ctx, p.run, stages.ClearanceSlot)
	if err != nil {
		return "", err
	}
	if known && slices.ContainsFunc(v.due(), func(id string) bool { return !slices.Contains(cleared.Delete, id) }) {
		return onDeletionsDue, nil
	}
	if takes, err := p.mayTakeOver(ctx, found); takes || err != nil {
		return onHandover, err
	}
	for _, group := range p.object.Status.Deletions.In(api.DeletionMoving) {
		if taken, err := p.wasTaken(ctx, group); taken || err != nil {
			return onHandover, err
		}
	}
	return "", nil
}

// wasTaken reports whether the heir has written an object of the group since this run was admitted.
func (p *pass) wasTaken(ctx context.Context, group api.DeletionGroup) (bool, error) {
	entry, err := p.engine.Log.Last(ctx, p.runKeyOf(ctx, parseName(group.To)), string(stages.Apply))
	if admitted, _ := p.run.Stage(string(stages.Gate)); err != nil || entry.Sequence < admitted.Sequence {
		return false, err
	}
	applied, _, err := payload(ctx, &run{Run: store.Run{entry}, engine: p.engine}, stages.AppliedSlot)
	return slices.ContainsFunc(applied.Actions, func(action stages.ObjectAction) bool {
		return action.Action == ssa.ConfiguredAction.String() && slices.Contains(group.Objects, action.Object)
	}), err
}

func parseName(text string) client.ObjectKey {
	namespace, name, _ := strings.Cut(text, "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

func countObjects(groups []api.DeletionGroup) (count int) {
	for _, group := range groups {
		count += len(group.Objects)
	}
	return count
}

func (p *pass) heldGroups() []api.DeletionGroup {
	return p.object.Status.Deletions.In(api.DeletionHeld, api.DeletionUndecided)
}

func (p *pass) showHeld() {
	held := p.heldGroups()
	if len(held) == 0 {
		p.conditions().remove(api.DeletionsHeldCondition)
		return
	}
	var sentences []string
	for _, group := range held {
		const shown = 5
		objects := strings.Join(group.Objects[:min(len(group.Objects), shown)], ", ")
		if more := len(group.Objects) - shown; more > 0 {
			objects += fmt.Sprintf(" and %d more", more)
		}
		sentences = append(sentences, fmt.Sprintf("%s, dropped by %s: %s", objects, group.Cause, group.Reason))
	}
	message := fmt.Sprintf("%s held. %s. To go ahead: sluice approve %s --code %s", phrase.Count(countObjects(held), "deletion is", "deletions are"),
		clip(strings.Join(sentences, "; ")), namespacedName(p.object), p.object.Status.Deletions.Approval)
	p.conditions().set(api.DeletionsHeldCondition, metav1.ConditionTrue, string(held[0].State), message)
}

// announceHeld warns only of what needs a person. What is undecided often settles by itself.
func (p *pass) announceHeld(h herald, before *api.KustomizationStatus) {
	is := apimeta.FindStatusCondition(p.object.Status.Conditions, api.DeletionsHeldCondition)
	was := apimeta.FindStatusCondition(before.Conditions, api.DeletionsHeldCondition)
	if is == nil || was != nil && was.Message == is.Message {
		return
	}
	eventType := corev1.EventTypeNormal
	if is.Reason == string(api.DeletionHeld) {
		eventType = corev1.EventTypeWarning
	}
	h.say(eventType, api.DeletionsHeldCondition, is.Message)
}
