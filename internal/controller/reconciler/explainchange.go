package reconciler

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

// explain says in the held change what the run at the gate would do. Admission is set if that run only deletes.
func (g *gate) explain(ctx context.Context, admission *decision.Admission) {
	self := g.self
	run := g.run
	change := g.change
	change.ForgetExplanation()
	switch {
	case run.Owner.Deleting:
		objects := phrase.Count(admission.Deletes, "object", "objects")
		AddChanges(change, api.Change{Action: string(diff.Prune), Object: self.Ref.String() + ", with " + objects})
	case change.Digest == self.Runs.AppliedDigest:
		hooks, _ := g.hooksRun(ctx) // the gate has just read them
		for _, hook := range hooks {
			AddChanges(change, api.Change{Action: api.RunHookAction, Object: run.Redact(ctx, kubeobj.NameOf(hook))})
		}
		for _, group := range (*self.Deletions).In() {
			for _, object := range group.Objects {
				AddChanges(change, api.Change{Action: string(diff.Prune), Object: object})
			}
		}
	default:
		spec, _, _ := controller.Payload(ctx, run, stages.SpecSlot) // the gate has just read it
		former := self
		if g.renamed != nil && self.Runs.AppliedDigest == "" {
			former = *g.renamed
		}
		AddComparison(ctx, g.env, change, former, self, run.Last(), policy.SettingsOf(spec))
		g.explainTakeovers(ctx)
	}
}

// explainTakeovers replaces the creation of an object that another owner has applied with the fields that would change in it.
func (g *gate) explainTakeovers(ctx context.Context) {
	defer controller.RecoverAndLog(ctx)
	past := history.New(g.env.Engine.Bus, g.env.Engine.Content)
	byRun := map[string][]history.Change{}
	listed := g.change.Changes
	g.change.Changes = nil
	for _, change := range listed {
		former, isTaken := g.takenFrom[change.Object]
		if !isTaken || change.Action != string(diff.Create) {
			AddChanges(g.change, change)
			continue
		}
		change.Action = api.TakeOverAction
		AddChanges(g.change, change)
		if _, isRead := byRun[former]; !isRead {
			// If the log cannot tell, the fields are left out.
			byRun[former], _ = past.Suspects(ctx, former, g.run.Last(), "")
		}
		for _, suspect := range byRun[former] {
			if suspect.Object == change.Object && len(suspect.Fields) > 0 && suspect.Action == diff.Update {
				AddChanges(g.change, changesOf(suspect)...)
			}
		}
	}
}

// AddChanges adds as many as fit.
func AddChanges(change *api.PendingChange, more ...api.Change) {
	for _, next := range more {
		switch {
		case slices.ContainsFunc(change.Changes, func(listed api.Change) bool { return reflect.DeepEqual(listed, next) }):
		case len(change.Changes) < maxChanges:
			change.Changes = append(change.Changes, next)
		default:
			change.HasMoreChanges = true
		}
	}
}

// AddComparison adds how the render of an event of self differs from what former, as a rule the same object, has applied.
// What the log cannot tell is left out.
func AddComparison(ctx context.Context, env *controller.Env, change *api.PendingChange, former, self controller.Applier, render store.Entry, settings policy.Settings) {
	defer controller.RecoverAndLog(ctx)
	past := history.New(env.Engine.Bus, env.Engine.Content)
	var applied store.Entry
	var err error
	if former.Runs.AppliedDigest != "" { // otherwise the runs are those of an earlier object of the same name
		applied, err = past.LastApply(ctx, former.Key, math.MaxInt64)
	}
	comparison := api.Comparison{From: applied.Run, To: render.Run}
	if k, isKustomization := self.Object.(*api.Kustomization); isKustomization && k.Spec.Member != nil {
		comparison.Cluster = k.Spec.Member.Cluster
	}
	change.Comparisons = append(change.Comparisons, comparison)
	if change.HasMoreChanges {
		return
	}
	before, hasBefore, beforeErr := controller.Payload(ctx, env.RunOf(applied), stages.SpecSlot)
	if hasBefore {
		for _, setting := range settings.Changes(policy.SettingsOf(before)) {
			setting.Object = self.Ref.String()
			AddChanges(change, setting)
		}
	}
	suspects, suspectsErr := past.Suspects(ctx, applied.Run, render, "")
	for _, suspect := range suspects {
		AddChanges(change, changesOf(suspect)...)
	}
	if err := errors.Join(err, beforeErr, suspectsErr); err != nil {
		change.HasMoreChanges = true
		log.FromContext(ctx).V(1).Info("cannot explain a change", "error", env.RunOf(render).Redact(ctx, err.Error()))
	}
}
