package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

// candidate is a rollout that is rendered for all its clusters, so that it can be judged before any of them has it.
type candidate struct {
	// digest identifies what all the clusters would get.
	digest string
	// renders has the digest of each cluster's render, by cluster.
	renders map[string]string
	// trials has the last event of each trial, by the variant of its overrides.
	trials map[string]store.Entry
}

// candidateOf may return [errRendering], or a [decision.NotReadyError] for a render that fails.
func (c *Controller) candidateOf(ctx context.Context, f *fleetv1.Fleet, seen rollout.Observed, reach rollout.Reach) (*candidate, error) {
	key := fmt.Sprint(f.UID, seen.Target.Inputs.Snapshot, reach.Digest, reach.Emptied)
	cached, _ := c.candidates.Get(key)
	if known, isKnown := cached.(*candidate); isKnown {
		return known, nil
	}
	snapshot, err := ReadSnapshot(ctx, c.env, seen.Target.Inputs.Snapshot)
	if snapshot == nil {
		return nil, cmp.Or[error](err, decision.NotReady(meta.BuildFailedReason, "the log lacks the inputs of %s", seen.Target.Revision))
	}
	next := &candidate{renders: map[string]string{}}
	next.trials, err = trials{c.env, f, seen.Clusters}.byVariant(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	for _, member := range reach.Members {
		rendered := c.env.Engine.Payloads(next.trials[rollout.Variant(member)])
		next.renders[member.Spec.Member.Cluster] = policy.Digest(rendered, policy.SettingsOf(stages.Spec{Kustomization: member.Spec}))
	}
	for _, name := range reach.Emptied {
		next.renders[name] = policy.DeletionDigest(seen.Members[name].UID)
	}
	next.digest = policy.Combine(slices.Sorted(maps.Values(next.renders))...)
	c.candidates.Add(key, next)
	return next, nil
}

// byVariant renders a snapshot for each set of overrides.
func (t trials) byVariant(ctx context.Context, snapshot *rollout.Snapshot) (map[string]store.Entry, error) {
	renders := map[string]store.Entry{}
	var unfinished error
	for _, member := range t.distinctMembers() {
		switch tried, err := t.try(ctx, member, snapshot); {
		case errors.Is(err, errRendering):
			unfinished = err
		case err != nil:
			return nil, err
		case tried.render == nil:
			why := cmp.Or(tried.failure, "its plug-ins have changed")
			return nil, decision.NotReady(meta.BuildFailedReason, "%s does not render for %s: %s", snapshot.Artifact.Revision, member.Spec.Member.Cluster, why)
		default:
			renders[rollout.Variant(member)] = *tried.render
		}
	}
	return renders, unfinished
}

// changesNothing reports whether every cluster has applied its render already.
func (c *candidate) changesNothing(members map[string]*api.Kustomization) bool {
	for cluster, digest := range c.renders {
		if member := members[cluster]; member == nil || member.Status.AppliedDigest != digest {
			return false
		}
	}
	return true
}

// explain says in a held change what the candidate would do.
func (c *candidate) explain(ctx context.Context, env *controller.Env, change *api.PendingChange, seen rollout.Observed, reach rollout.Reach) {
	for _, name := range reach.Emptied {
		reconciler.AddChanges(change, api.Change{Action: string(diff.Prune), Object: "the workloads of the cluster " + name})
	}
	compared := map[string]bool{}
	type update struct{ member, wanted *api.Kustomization }
	var shown []update
	for _, wanted := range reach.Members {
		name := wanted.Spec.Member.Cluster
		member := seen.Members[name]
		var applied string
		switch {
		case member == nil:
			reconciler.AddChanges(change, api.Change{Action: string(diff.Create), Object: "the workloads of the cluster " + name})
			member = wanted
		case member.Status.AppliedDigest == c.renders[name]:
			continue
		case len(member.Status.HealthyRenders) > 0:
			applied = member.Status.HealthyRenders[0].Digest
		}
		// Clusters that go from the same objects to the same objects need one comparison.
		if step := applied + " " + rollout.Variant(wanted); !compared[step] {
			compared[step] = true
			shown = append(shown, update{member, wanted})
		}
	}
	for _, next := range shown {
		settings := policy.SettingsOf(stages.Spec{Kustomization: next.wanted.Spec})
		member := controller.ApplierOf(next.member)
		reconciler.AddComparison(ctx, env, change, member, member, c.trials[rollout.Variant(next.wanted)], settings)
	}
}
