package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Governed is what the ChangePolicies need to know from a kind of object.
type Governed interface {
	// Describe adds what the object's Fleet has been given, if it has one.
	Describe(ctx context.Context, render *policy.Render) error
	// OwnersOf is [prune.OwnersOf] for the cluster that the object applies to.
	OwnersOf(ctx context.Context, objects kubeobj.Objects) (prune.Owners, error)
}

// gate applies the ChangePolicies to one object, for one reconcile.
type gate struct {
	env      *controller.Env
	self     controller.Applier
	run      *controller.Run
	governed Governed

	set policy.Set
	// outlook has the policies that arrive with the run at the gate. They are in set too.
	outlook policies.Outlook
	// change is the verdict on the run at the gate, once that has been asked for. It is nil if no policy has a say.
	change *api.PendingChange
	// renamed is another owner, all of whose objects that run would take over, or nil.
	renamed *controller.Applier
	// takenFrom has, for each object that the run would take over, the run of its former owner that applied it. It is by the object's name.
	takenFrom map[string]string
	// refusal is for [decision.State.Refusal].
	refusal string
}

// fold notes the render that the run has applied, and adds to the state what the policies ask for.
func (g *gate) fold(ctx context.Context, state *decision.State) (err error) {
	status := &g.self.Runs.ChangeStatus
	if state.Run.Applied && state.Run.Owned {
		if err := g.noteApplied(ctx, status); err != nil {
			return err
		}
		status.Change = nil
		status.Policies = slices.DeleteFunc(status.Policies, func(ref api.PolicyRef) bool { return ref.Through != "" })
	}
	if state.Run.Phase == decision.AtGate && state.Run.Owned && !state.Deleting {
		if err := g.inheritPolicies(ctx); err != nil {
			return err
		}
		state.Refusal = g.refusal
	}
	g.set, err = policies.Of(ctx, g.env, g.self.Object, status)
	g.outlook = policies.Outlook{}
	if err == nil && state.Run.Phase == decision.AtGate && state.Run.Owned {
		g.outlook, err = g.lookAhead(ctx)
	}
	g.set = append(g.set, g.outlook.Incoming...)
	state.AwaitsCarriers = g.outlook.IsUnsettled
	_, isRolledBack := g.self.Object.GetAnnotations()[api.RollbackAnnotation]
	state.HasPolicy = len(g.set) > 0
	if err == nil && g.set.RollsBack() != "" && !isRolledBack && state.Run.Owned && state.Run.Unhealthy {
		state.RollsBack, err = g.canRollBack(ctx)
	}
	return err
}

// noteApplied makes the run's render the applied one, if that is another.
func (g *gate) noteApplied(ctx context.Context, status *api.ChangeStatus) error {
	digest, err := policies.RenderDigest(ctx, g.env, g.run)
	if err != nil || digest == "" || digest == status.AppliedDigest {
		return err
	}
	_, writes, err := g.render(ctx)
	// A release that Helm has left alone may lack the random values of this render.
	isApplied := writes || status.AppliedDigest == ""
	if err == nil && isApplied {
		*status = api.ChangeStatus{AppliedDigest: digest}
	}
	return err
}

// lookAhead finds the policies that come with the change at the gate. A member leaves that to its Fleet.
func (g *gate) lookAhead(ctx context.Context) (policies.Outlook, error) {
	change := policies.Change{Object: g.self.Object, Selecting: g.set, Since: g.run.Last().Time, IsFirst: g.self.Runs.AppliedDigest == ""}
	k, isKustomization := g.self.Object.(*api.Kustomization)
	isMember := isKustomization && k.Spec.Member != nil
	if isMember || g.run.IsRollback() {
		return policies.Outlook{}, nil
	}
	if isKustomization {
		change.Tree = stages.TreeSlot.Digest(g.run.Payloads())
	}
	survey, err := policies.NewSurvey(ctx, g.env, change)
	if survey == nil {
		return policies.Outlook{}, err
	}
	if _, isChange, err := g.judgeRender(ctx); !isChange || err != nil {
		return policies.Outlook{}, err
	}
	return survey.Outlook(ctx)
}

// canRollBack reports whether the log has the last healthy render, for the same place. A rollback that cannot be applied would keep the fix back too.
func (g *gate) canRollBack(ctx context.Context) (bool, error) {
	render, err := findRender(ctx, g.env, g.self, g.run, (*g.self.Healthy)[0].Run)
	if _, isLost := errors.AsType[*decision.NotReadyError](err); isLost {
		return false, nil
	}
	then, found, thenErr := controller.Payload(ctx, g.env.RunOf(render), stages.SpecSlot)
	now, _, nowErr := controller.Payload(ctx, g.run, stages.SpecSlot)
	return found && policy.SettingsOf(then).HasPlaceOf(policy.SettingsOf(now)), errors.Join(err, thenErr, nowErr)
}

// render returns the digest of the run's render, or "" if the log has lost it, and whether the run would write that render.
func (g *gate) render(ctx context.Context) (digest string, writes bool, err error) {
	if g.run.Owner.Deleting {
		return policy.DeletionDigest(g.run.Owner.UID), true, nil
	}
	digest, err = policies.RenderDigest(ctx, g.env, g.run)
	if err != nil || g.self.Ref.Kind != helmv2.HelmReleaseKind {
		return digest, true, err
	}
	forecast, found, err := controller.Payload(ctx, g.run, stages.ForecastSlot)
	onlyChecks := g.run.First().Reuses != "" && !g.run.IsRollback()
	return digest, !onlyChecks && (forecast.Due || !found), err
}

// judgeRender returns the digest of the run's render, and whether the run is a change.
func (g *gate) judgeRender(ctx context.Context) (digest string, isChange bool, _ error) {
	digest, writes, err := g.render(ctx)
	differs := digest == "" || digest != g.self.Runs.AppliedDigest
	if err != nil || !writes || differs {
		return digest, writes, err
	}
	hooks, err := g.hooksRun(ctx)
	return digest, len(hooks) > 0, err
}

// hooksRun is [policy.HooksRun] for the run. A Kustomization has no hooks.
func (g *gate) hooksRun(ctx context.Context) (kubeobj.Objects, error) {
	forecast, _, err := controller.Payload(ctx, g.run, stages.ForecastSlot)
	if !forecast.Due {
		return nil, err
	}
	objects, objectsErr := g.placedObjects(ctx)
	spec, found, specErr := controller.Payload(ctx, g.run, stages.SpecSlot)
	if err := errors.Join(objectsErr, specErr); err != nil || !found {
		return nil, err
	}
	return policy.HooksRun(objects, spec.Release.Spec, forecast), nil
}

func (g *gate) observe(ctx context.Context) (*decision.Policy, error) {
	g.change = nil
	if !g.set.MayHold() {
		return &decision.Policy{}, nil
	}
	status := g.self.Runs
	if g.run.Owner.Deleting {
		if isRestored, err := policies.IsRestored(ctx, g.env, g.self.Object); isRestored || err != nil {
			return &decision.Policy{IsRestored: true}, err
		}
	} else if status.AppliedDigest == "" {
		restored, err := g.digestBeforeRestore(ctx)
		if err != nil {
			return nil, err
		}
		status.AppliedDigest = restored
	}
	digest, isChange, err := g.judgeRender(ctx)
	if err != nil {
		return nil, err
	}
	render := policy.Render{Kind: g.self.Ref.Kind, Key: g.self.Ref.ObjectKey, Digest: digest, Revision: g.run.Last().Revision, Approved: !isChange}
	if !isChange && *g.self.Deletions == nil {
		return &decision.Policy{}, nil
	}
	if err := g.governed.Describe(ctx, &render); err != nil {
		return nil, err
	}
	g.change = policies.Decide(ctx, g.env, g.set, render, status.Change)
	onlyDeletes := !isChange || g.run.Owner.Deleting
	return &decision.Policy{Holds: !onlyDeletes && g.change.IsHeld(), HoldsDeletions: g.change.IsHeld()}, nil
}

// digestBeforeRestore returns what an earlier object of the same name had applied, if its deletion never passed the gate.
func (g *gate) digestBeforeRestore(ctx context.Context) (string, error) {
	last, err := g.env.NewestRunWhere(ctx, g.self.Key, func(run *controller.Run) (_ bool, err error) {
		run.Owner, _, err = controller.Payload(ctx, run, stages.OwnerSlot)
		return run.Owner.UID != g.self.Object.GetUID(), err
	})
	if last == nil || !last.Owner.Deleting || last.Passed(stages.Gate) {
		return "", err
	}
	applied, err := g.env.LastFullApply(ctx, g.self.Key)
	if err != nil {
		return "", err
	}
	return policies.RenderDigest(ctx, g.env, g.env.RunOf(applied))
}

// act carries out the part of a decision that is about policies. It returns when to decide again, or 0.
func (g *gate) act(ctx context.Context, next decision.Decision, seen decision.Observation) (time.Duration, error) {
	status := g.self.Runs
	switch {
	case next.Action == decision.RollBack:
		return controller.ConflictDelay, g.rollBack(ctx)
	case next.Action == decision.AwaitPolicy:
		g.hold(ctx, seen.Admission)
		return decision.Sooner(policy.RecheckAfter(g.change, time.Now()), g.pollAfter()), g.outlook.RequestFetches(ctx, g.env)
	case next.Action == decision.Wait && seen.AwaitsCarriers:
		if g.change != nil && !g.change.IsHeld() { // otherwise the record stays, with its approvals
			status.Change = g.change
		}
		return g.pollAfter(), g.outlook.RequestFetches(ctx, g.env)
	case next.Action == decision.Finalize:
		if err := g.leaveToPolicies(ctx); err != nil {
			return 0, err
		}
		if seen.Policy != nil && seen.Policy.IsRestored {
			policies.EmitRestored(g.env, g.self.Object)
		}
	case seen.Policy != nil && !g.change.IsHeld():
		status.Change = g.change
	case seen.Policy != nil, !seen.HasPolicy, seen.Inputs != nil && seen.Inputs.Rollback:
		status.Change = nil
	case status.Change != nil && next.Action != decision.Start && seen.Run.Phase != decision.Rendering:
		// No render waits now. The record stays, since an approval counts for a retry.
		status.Change.Holds = nil
		status.Change.Until = nil
	}
	return 0, nil
}

// pollAfter returns when to look at the carriers again, or 0.
func (g *gate) pollAfter() time.Duration {
	if !g.outlook.NeedsPolling() {
		return 0
	}
	return controller.PollAfter(g.run.Last().Time)
}

func (g *gate) hold(ctx context.Context, admission *decision.Admission) {
	if len(g.change.Comparisons) == 0 || g.change.Comparisons[0].To != g.run.ID() {
		g.explain(ctx, admission)
	}
	g.self.Runs.Change = g.change
	*g.self.HandledRequest = g.run.Owner.RequestedAt
	controller.ConditionsOf(g.self.Object).MarkChangeHeld(policies.HeldMessage(g.change, g.self.Ref))
}

// rollBack asks for a rollback as the sluice command does, so that it holds and ends like any other.
func (g *gate) rollBack(ctx context.Context) error {
	rollback := api.Rollback{Run: (*g.self.Healthy)[0].Run, While: g.run.Last().Revision}
	annotations := labels.Merge(g.self.Object.GetAnnotations(), labels.Set{
		api.RollbackAnnotation:       rollback.String(),
		api.RollbackReasonAnnotation: fmt.Sprintf("run %s was not healthy, and the ChangePolicy %s has rollbackOnFailure", g.run.ID(), g.set.RollsBack()),
	})
	delete(annotations, api.RequesterAnnotation(api.RollbackAnnotation))
	return g.env.SetAnnotations(ctx, g.self.Object, annotations, api.PolicyFieldManager)
}
