package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/resolve"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/store"
)

const (
	// trialReason is the reason of a trial's first event.
	trialReason = "Comparison"
	// trialsKept is how many trials of one set of overrides are searched. It is well above the number that one offer needs.
	trialsKept = 32
	// failureStands is how long a trial that failed is not made again.
	failureStands = time.Minute
)

// errRendering means that a run of the Fleet is under way. Its end leads to another reconcile.
var errRendering = errors.New("a trial render is under way")

// TrialKey names the trials of a member and of all others with its overrides. They outlast any one cluster.
func TrialKey(member *api.Kustomization) bus.Key {
	return bus.Key{Cluster: member.Namespace + "/overrides-" + rollout.Variant(member), Kind: fleetv1.Kind, Namespace: member.Namespace, Name: member.Spec.Member.Fleet}
}

// TrialsAreUnused reports whether no cluster of a Fleet has the overrides of a [TrialKey]. During a rollout or a hold, one may be about to.
func TrialsAreUnused(ctx context.Context, cluster client.Reader, key bus.Key) (bool, error) {
	f := &fleetv1.Fleet{}
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, f); err != nil || f.Status.Phase != fleetv1.Complete || f.Status.Change != nil {
		return false, client.IgnoreNotFound(err)
	}
	var labelled api.KustomizationList
	err := cluster.List(ctx, &labelled, client.InNamespace(f.Namespace), client.MatchingLabels{rollout.FleetLabel: f.Name})
	isUsed := slices.ContainsFunc(labelled.Items, func(k api.Kustomization) bool { return isMemberOf(&k, f) && TrialKey(&k) == key })
	return err == nil && !isUsed, err
}

// trials are runs of a Fleet that render for its clusters, and apply nothing.
type trials struct {
	env      *controller.Env
	fleet    *fleetv1.Fleet
	clusters []rollout.Cluster
}

// alike reports whether both snapshots give each cluster the same objects. It tries one
// cluster before all the others, since most changes show in any cluster.
func (t trials) alike(ctx context.Context, before, after *rollout.Snapshot) (bool, error) {
	members := t.distinctMembers()
	var unfinished error
	for i, member := range members {
		same, err := t.alikeFor(ctx, member, before, after)
		if i > 0 && errors.Is(err, errRendering) {
			unfinished = err
		} else if !same {
			return false, err
		}
	}
	return len(members) > 0 && unfinished == nil, unfinished
}

// renderAll renders a snapshot for all clusters at once, since a plug-in may answer otherwise when
// a later wave starts. It returns [errRendering] until all trials have succeeded, or one has failed.
func (t trials) renderAll(ctx context.Context, snapshot *rollout.Snapshot) error {
	var unfinished error
	failed := false
	for _, member := range t.distinctMembers() {
		switch render, err := t.render(ctx, member, snapshot); {
		case errors.Is(err, errRendering):
			unfinished = err
		case err != nil:
			return err
		case render == nil:
			failed = true
		}
	}
	if failed {
		return nil // the member tries again at its turn, and reports it
	}
	return unfinished
}

// distinctMembers returns one member for each set of overrides that some cluster has.
func (t trials) distinctMembers() (members []*api.Kustomization) {
	seen := map[string]bool{}
	for _, cluster := range t.clusters {
		member, err := rollout.Member(t.fleet, cluster, fleetv1.Rollout{})
		if err != nil {
			continue // the plan reports it
		}
		if variant := rollout.Variant(member); !seen[variant] {
			seen[variant] = true
			members = append(members, member)
		}
	}
	return members
}

func (t trials) alikeFor(ctx context.Context, member *api.Kustomization, before, after *rollout.Snapshot) (bool, error) {
	now, err := t.render(ctx, member, after)
	if now == nil {
		return false, err
	}
	then, err := t.render(ctx, member, before)
	if then == nil {
		return false, err
	}
	return t.same(*then, *now), nil
}

// gives reports whether a snapshot gives a member the objects of an earlier render.
func (t trials) gives(ctx context.Context, member *api.Kustomization, snapshot *rollout.Snapshot, earlier store.Entry) (bool, error) {
	inputs, err := t.inputs(ctx, member, snapshot)
	if inputs == nil {
		return false, err
	}
	if fit, err := fits(ctx, t.env, earlier, inputs); fit || err != nil {
		return fit, err
	}
	now, err := t.render(ctx, member, snapshot)
	return now != nil && t.same(earlier, *now), err
}

func (t trials) same(a, b store.Entry) bool {
	first := t.env.Engine.Payloads(a)
	second := t.env.Engine.Payloads(b)
	return stages.ObjectsSlot.Equal(first, second) && stages.LiveTextsSlot.Equal(first, second)
}

// outcome is the last event of a trial that has rendered, or why it has failed. It has neither if the trial cannot be made.
type outcome struct {
	render  *store.Entry
	failure string
}

// render returns the last event of a trial, or nil if it has failed or cannot be made.
func (t trials) render(ctx context.Context, member *api.Kustomization, snapshot *rollout.Snapshot) (*store.Entry, error) {
	tried, err := t.try(ctx, member, snapshot)
	return tried.render, err
}

// try returns the outcome of a trial. If the log has no such trial, it starts one.
func (t trials) try(ctx context.Context, member *api.Kustomization, snapshot *rollout.Snapshot) (outcome, error) {
	if _, err := variablesOf(member, snapshot); err != nil {
		return outcome{failure: controller.Clip(err.Error())}, nil //nolint:nilerr // it is the trial's failure
	}
	inputs, err := t.inputs(ctx, member, snapshot)
	if inputs == nil {
		return outcome{}, err
	}
	runs, err := t.env.Engine.Log.Runs(ctx, TrialKey(member), trialsKept)
	if err != nil {
		return outcome{}, err
	}
	if done, err := newestFitting(ctx, t.env, runs, inputs); done != nil || err != nil {
		return outcome{render: done}, err
	}
	if i := slices.IndexFunc(runs, func(events store.Run) bool { return hasJustFailed(t.env.RunOf(events...), inputs) }); i >= 0 {
		return outcome{failure: controller.Clip(cmp.Or(runs[i].Last().Message, "the render failed"))}, nil
	}
	// Workers have only the current plug-ins. No member uses a trial without any, so that gets past no policy.
	if len(snapshot.Renderer.Plugins) > 0 && !snapshot.Renderer.HasPluginsOf(currentRenderer(t.env, t.fleet)) {
		return outcome{}, nil
	}
	if len(runs) > 0 && !runs[len(runs)-1].Last().Ended() {
		return outcome{}, errRendering
	}
	return outcome{}, t.start(ctx, member, snapshot, inputs)
}

func hasJustFailed(trial *controller.Run, inputs *stages.Payloads) bool {
	sameInputs := stages.SnapshotSlot.Equal(trial.Inputs(), inputs)
	return sameInputs && trial.Failed() && time.Since(trial.Last().Time) < failureStands
}

func variablesOf(member *api.Kustomization, snapshot *rollout.Snapshot) (stages.Variables, error) {
	return resolve.Variables(member.Spec.PostBuild, func(from kustomizev1.SubstituteReference) (map[string]stages.Variable, error) {
		data, err := snapshot.Read(from.Kind, from.Name)
		if from.Optional {
			return data, nil
		}
		return data, err
	})
}

// inputs returns nil if a ConfigMap or Secret is missing, which the members report.
func (t trials) inputs(ctx context.Context, member *api.Kustomization, snapshot *rollout.Snapshot) (*stages.Payloads, error) {
	variables, err := variablesOf(member, snapshot)
	if err != nil {
		return nil, nil //nolint:nilerr // see above
	}
	inputs := t.env.Engine.NewDeferredPayloads()
	snapshot.ReferToRemotes(inputs)
	err = errors.Join(
		stages.OwnerSlot.Put(ctx, inputs, controller.OwnerOf(t.fleet)),
		stages.SourceSlot.Put(ctx, inputs, sourcespec.Source{Artifact: &snapshot.Artifact}),
		stages.SpecSlot.Put(ctx, inputs, snapshot.Renderer.SpecOf(member)),
		stages.VariablesSlot.Put(ctx, inputs, variables),
		rollout.SnapshotSlot.Put(ctx, inputs, *snapshot),
	)
	if err != nil {
		return nil, err
	}
	return inputs, nil
}

// start returns [errRendering] once the trial is under way.
func (t trials) start(ctx context.Context, member *api.Kustomization, snapshot *rollout.Snapshot, inputs *stages.Payloads) error {
	if err := PutOrigins(ctx, t.env, member, inputs); err != nil {
		return err
	}
	_, err := t.env.Engine.Start(ctx, engine.Plan{
		Object:   TrialKey(member),
		Route:    stages.Route(stages.Work{Render: true, Decrypt: member.Spec.Decryption != nil, Plugins: snapshot.Renderer.Plugins.Names()}),
		Reason:   trialReason,
		Message:  "the Fleet renders for " + member.Spec.Member.Cluster + " and the clusters like it, before any is updated",
		Revision: snapshot.Artifact.Revision,
		Inputs:   inputs,
	})
	if err != nil {
		return err
	}
	return errRendering
}
