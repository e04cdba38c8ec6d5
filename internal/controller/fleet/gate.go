package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// gate applies the ChangePolicies to a Fleet, for one reconcile. They judge a rollout once, before its first cluster.
// Until they let it through, the Fleet goes on with the rollout that it has. From then on, only the windows hold a cluster.
type gate struct {
	c     *Controller
	fleet *fleetv1.Fleet
	set   policy.Set

	// status and admission are what the Fleet's status must say.
	status    api.ChangeStatus
	admission *fleetv1.Admission
	// failure says why the newest change cannot be judged.
	failure *decision.NotReadyError
	// isPending says that the newest change has not been let through.
	isPending bool
	// saved is status.change as the cluster has it.
	saved *api.PendingChange
	// reached is the digest of the reach that was judged, or "".
	reached string
	// poll is when to look again at the owners that bring policies, or 0.
	poll time.Duration
}

func (c *Controller) newGate(ctx context.Context, f *fleetv1.Fleet) (_ *gate, err error) {
	g := &gate{c: c, fleet: f, status: *f.Status.ChangeStatus.DeepCopy(), admission: f.Status.Admission.DeepCopy(), saved: f.Status.Change}
	g.set, err = policies.Selecting(ctx, c.env, f, &g.status)
	g.status.Change = nil
	if !g.set.MayHold() {
		g.status.AppliedDigest = ""
		g.admission = nil
	}
	return g, err
}

// changeKey names a change of a Fleet in [Controller.candidates], which has the time when it was first seen.
type changeKey struct {
	fleet      types.UID
	generation int64
	rollout    string
	clusters   int
}

// lookAhead adds the policies that come with a change. It may return [errRendering].
func (g *gate) lookAhead(ctx context.Context, seen rollout.Observed) error {
	f := g.fleet
	isSeen := seen.Target.ID == f.Status.Rollout.ID && f.Generation == f.Status.ObservedGeneration
	if isSeen && g.saved == nil && !hasNewCluster(f, seen) {
		return nil
	}
	key := changeKey{f.UID, f.Generation, seen.Target.ID, len(seen.Clusters)}
	cached, _ := g.c.candidates.Get(key)
	since, isKnown := cached.(time.Time)
	if !isKnown {
		since = time.Now()
	}
	survey, err := policies.NewSurvey(ctx, g.c.env, policies.Change{Object: f, Selecting: g.set, Since: since, IsFirst: f.Status.Rollout.ID == ""})
	if survey == nil {
		return err
	}
	g.c.candidates.Add(key, since)
	outlook, err := survey.Outlook(ctx)
	if err != nil {
		return err
	}
	g.set = append(g.set, outlook.Incoming...)
	if outlook.NeedsPolling() {
		g.poll = controller.PollAfter(since)
	}
	if outlook.IsUnsettled {
		return cmp.Or(outlook.RequestFetches(ctx, g.c.env), errRendering)
	}
	return nil
}

func hasNewCluster(f *fleetv1.Fleet, seen rollout.Observed) bool {
	known := map[string]bool{}
	for _, cluster := range f.Status.Clusters {
		known[cluster.Name] = true
	}
	return slices.ContainsFunc(seen.Clusters, func(cluster rollout.Cluster) bool { return !known[cluster.Name] })
}

// governed returns the Fleet with what the policies add to its spec.
func (g *gate) governed() *fleetv1.Fleet {
	governed := *g.fleet
	governed.Spec.RollbackOnFailure = governed.Spec.RollbackOnFailure || g.set.RollsBack() != ""
	return &governed
}

func (g *gate) render(digest, revision string, cluster *rollout.Cluster) policy.Render {
	render := policy.Render{Kind: fleetv1.Kind, Key: client.ObjectKeyFromObject(g.fleet), Digest: digest, Revision: revision}
	if cluster != nil {
		render.Cluster = &policy.Cluster{Name: cluster.Name, TimeZone: cluster.TimeZone}
	}
	return render
}

// judge decides whether the Fleet may go to seen.Target. It may return [errRendering].
func (g *gate) judge(ctx context.Context, seen rollout.Observed) error {
	reach, err := rollout.ReachOf(g.fleet, seen)
	if err != nil {
		return invalid(err.Error())
	}
	g.reached = reach.Digest
	isNew := seen.Target.ID != g.fleet.Status.Rollout.ID
	hasWork := len(reach.Next)+len(reach.Emptied) > 0
	if !isNew && !hasWork {
		g.status.AppliedDigest = reach.Digest
	}
	wavesBefore := rollout.WavesInForce(g.fleet, g.admission)
	hasOtherWaves := !equality.Semantic.DeepEqual(wavesBefore, g.fleet.Spec.Waves)
	if !isNew && reach.Digest == g.status.AppliedDigest && !hasOtherWaves {
		return nil
	}
	next, err := g.c.candidateOf(ctx, g.fleet, seen, reach)
	if failure, hasFailed := errors.AsType[*decision.NotReadyError](err); hasFailed {
		g.failure = failure
		g.isPending = true
		return nil
	}
	if err != nil {
		return err
	}
	waves, _ := json.Marshal(g.fleet.Spec.Waves) // API types always encode
	digest := policy.Combine(next.digest, string(waves))
	admission := &fleetv1.Admission{Digest: digest, Renders: slices.Sorted(maps.Values(next.renders)), Waves: g.fleet.Spec.Waves}
	switch {
	case g.admission != nil && g.admission.Digest == digest && !rollout.IsHeld(g.governed()):
		admission = g.admission
	case hasOtherWaves || !next.changesNothing(seen.Members):
		change := g.decideForAny(ctx, digest, seen.Target.Revision, reach.Next)
		if change.IsHeld() {
			if len(change.Comparisons)+len(change.Changes) == 0 || change.Revision != g.saved.Revision {
				change.ForgetExplanation()
				if hasOtherWaves {
					values := rollout.DescribeWaves(wavesBefore) + " → " + rollout.DescribeWaves(g.fleet.Spec.Waves)
					reconciler.AddChanges(change, api.Change{Object: refOf(g.fleet).String(), Field: "spec.waves", Values: values})
				}
				next.explain(ctx, g.c.env, change, seen, reach)
			}
			g.status.Change = change
			g.isPending = true
			return nil
		}
		admission.Approvals = change.Approvals
		if hasOtherWaves && slices.Equal(admission.Renders, g.admission.Renders) { // the clusters yet to come record who approved their render too
			admission.Approvals = slices.Concat(g.admission.Approvals, change.Approvals)
		}
		g.saved = change
	}
	g.admission = admission
	g.status = api.ChangeStatus{AppliedDigest: reach.Digest}
	_, err = policies.Selecting(ctx, g.c.env, g.fleet, &g.status)
	return err
}

// decideForAny returns the verdict for the cluster that can start soonest. With no clusters, it goes by the policies' own time zones.
func (g *gate) decideForAny(ctx context.Context, digest, revision string, clusters []rollout.Cluster) *api.PendingChange {
	soonest := g.render(digest, revision, nil)
	var best *api.PendingChange
	for _, cluster := range distinctZones(clusters) {
		render := g.render(digest, revision, &cluster)
		if change := g.set.Decide(render, g.saved, time.Now()); best == nil || policy.LandsSooner(change, best) {
			best = change
			soonest = render
		}
	}
	return policies.Decide(ctx, g.c.env, g.set, soonest, g.saved)
}

// distinctZones returns one cluster of each time zone.
func distinctZones(clusters []rollout.Cluster) (distinct []rollout.Cluster) {
	for _, cluster := range clusters {
		if !slices.ContainsFunc(distinct, func(other rollout.Cluster) bool { return other.TimeZone == cluster.TimeZone }) {
			distinct = append(distinct, cluster)
		}
	}
	return distinct
}

// holdClusters adds to seen.Holds the clusters that the policies keep from seen.Target. It returns the verdicts of the windows, by cluster.
func (g *gate) holdClusters(ctx context.Context, f *fleetv1.Fleet, seen rollout.Observed) (map[string]*api.PendingChange, error) {
	reached := g.reached
	if reached == "" || g.isPending { // the rollout that goes on is not the one that was judged
		reach, err := rollout.ReachOf(f, seen)
		if err != nil {
			return nil, invalid(err.Error())
		}
		reached = reach.Digest
	}
	if reached != g.status.AppliedDigest {
		const why = "the Fleet's clusters have changed, and a ChangePolicy has yet to let that through"
		for _, cluster := range seen.Clusters {
			seen.Holds[cluster.Name] = why
		}
		for name := range seen.Members {
			seen.Holds[name] = why
		}
		return nil, nil
	}
	admitted := cmp.Or(g.admission, &fleetv1.Admission{Digest: reached, Waves: f.Spec.Waves})
	verdicts := map[string]*api.PendingChange{}
	byZone := map[string]*api.PendingChange{}
	for _, cluster := range seen.Clusters {
		if member := seen.Members[cluster.Name]; member != nil && slices.Contains(admitted.Renders, member.Status.AppliedDigest) {
			continue
		}
		change := byZone[cluster.TimeZone]
		if change == nil || change.IsHeldFor(api.InvalidPolicy) { // that message names the cluster
			render := g.render(admitted.Digest, seen.Target.Revision, &cluster)
			render.Approved = true
			render.Approvals = admitted.Approvals
			change = policies.Decide(ctx, g.c.env, g.set, render, g.saved)
			admitted.Approvals = change.Approvals // an override lasts for the rollout
			byZone[cluster.TimeZone] = change
		}
		if change.IsHeld() {
			verdicts[cluster.Name] = change
			seen.Holds[cluster.Name] = change.Why()
		}
	}
	g.admission = admitted
	return verdicts, nil
}

// finish puts the gate's part in a step. Verdicts are as [gate.holdClusters] has returned them.
func (g *gate) finish(next *step, verdicts map[string]*api.PendingChange) {
	for _, name := range next.Withheld {
		change := verdicts[name]
		if isSoonest := change != nil && (g.status.Change == nil || policy.LandsSooner(change, g.status.Change)); isSoonest && !g.isPending {
			g.status.Change = change
		}
	}
	next.Status.ChangeStatus = g.status
	next.Status.Admission = g.admission
	next.isPending = g.isPending
	next.failure = g.failure
	next.Wait = decision.Sooner(next.Wait, policy.RecheckAfter(g.status.Change, time.Now()))
	for _, change := range verdicts {
		next.Wait = decision.Sooner(next.Wait, policy.RecheckAfter(change, time.Now()))
	}
	if g.failure != nil {
		next.Wait = decision.Sooner(next.Wait, failureStands)
	}
}

// judgeDeletion reports whether a deleted Fleet may delete its clusters' workloads.
func (g *gate) judgeDeletion(ctx context.Context, members map[string]*api.Kustomization) bool {
	digest := policy.DeletionDigest(g.fleet.UID)
	if g.admission != nil && g.admission.Digest == digest {
		return true
	}
	change := g.decideForAny(ctx, digest, "", nil)
	if change.IsHeld() {
		change.Changes = []api.Change{{Action: string(diff.Prune), Object: "the workloads of " + phrase.Count(len(members), "cluster", "clusters")}}
		g.status.Change = change
		g.isPending = true
		return false
	}
	g.admission = &fleetv1.Admission{Digest: digest, Approvals: change.Approvals}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		g.admission.Renders = append(g.admission.Renders, policy.DeletionDigest(members[name].UID))
	}
	return true
}

func refOf(f *fleetv1.Fleet) controller.Ref {
	return controller.NewRef(fleetv1.Kind, f.Namespace, f.Name)
}
