package reconciler

import (
	"context"
	"slices"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/ssa"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policies"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// leaveToPolicies keeps what a deleted object leaves behind under its policies. It must precede the removal of the finalizer.
func (g *gate) leaveToPolicies(ctx context.Context) error {
	if len(g.set) == 0 || g.self.Runs.AppliedDigest == "" {
		return nil
	}
	if hasDeleted, err := g.hasDeletedAll(ctx); hasDeleted || err != nil {
		return err
	}
	last, err := g.env.LastFullApply(ctx, g.self.Key)
	if err != nil || last.Run == "" {
		return err
	}
	return policies.AddFormerOwner(ctx, g.env, g.set, g.self.Ref, last.Run)
}

// hasDeletedAll reports whether the last run of a deleted object has left nothing.
func (g *gate) hasDeletedAll(ctx context.Context) (bool, error) {
	if !g.run.Owner.Deleting || !g.run.Succeeded() {
		return false, nil
	}
	applied, _, err := controller.Payload(ctx, g.run, stages.AppliedSlot)
	isLeft := func(done stages.ObjectAction) bool { return done.Action != ssa.DeletedAction.String() }
	return len(applied.Actions) > 0 && len(applied.Abandoned) == 0 && !slices.ContainsFunc(applied.Actions, isLeft), err
}

// inheritFromFormerOwners is [gate.inheritPolicies] for the owners that are gone. Present are the owners that have any of the rendered objects.
func (g *gate) inheritFromFormerOwners(ctx context.Context, all []changepolicy.ChangePolicy, rendered map[prune.ID]bool, present []client.Object) error {
	if !slices.ContainsFunc(all, func(p changepolicy.ChangePolicy) bool { return len(p.Status.FormerOwners) > 0 }) {
		return nil
	}
	spec, _, err := controller.Payload(ctx, g.run, stages.SpecSlot)
	if err != nil {
		return err
	}
	cluster := target.ClusterOf(g.self.Ref.Namespace, policy.SettingsOf(spec).KubeConfig)
	owned := inventoriesOf(append(present, g.self.Object))
	isTaken := func(id prune.ID) bool { return rendered[id] && !owned[id] }
	for i := range all {
		remembering := &all[i]
		for _, former := range remembering.Status.FormerOwners {
			left, err := policies.LeftBy(ctx, g.env, remembering.Namespace, former)
			if err != nil {
				return err
			}
			if taken := g.takeoverOf(left, remembering, former, isTaken); left.Cluster == cluster && len(taken.ids) > 0 {
				taken.isAll = !slices.ContainsFunc(left.IDs, func(id prune.ID) bool { return !rendered[id] })
				g.addTakeover(ctx, taken)
			}
		}
	}
	return nil
}

// takeoverOf returns those of the objects that a deleted owner has left for which isTaken is true.
func (g *gate) takeoverOf(left policies.LeftBehind, remembering *changepolicy.ChangePolicy, former changepolicy.FormerOwner, isTaken func(prune.ID) bool) takeover {
	ref := controller.NewRef(former.Kind, remembering.Namespace, former.Name)
	taken := takeover{
		from:      controller.Applier{Ref: ref, Key: left.Key, Runs: &api.RunStatus{ChangeStatus: api.ChangeStatus{AppliedDigest: left.Digest}}},
		appliedBy: former.Run,
		policies: []api.PolicyRef{{
			Name:       policy.NameFrom(g.self.Ref.Namespace, client.ObjectKeyFromObject(remembering)),
			Generation: remembering.Generation,
			Through:    ref.String(),
		}},
	}
	mayLackRights := g.isOtherTenant(remembering.Namespace, left.ServiceAccount)
	for _, id := range left.IDs {
		isUnproven := mayLackRights && left.Unproven[id.String()]
		if isTaken(id) && !isUnproven {
			taken.ids = append(taken.ids, id)
		}
	}
	return taken
}

// inventoriesOf leaves out the owners that are about to go. One of them may have gone since the cache was read.
func inventoriesOf(owners []client.Object) map[prune.ID]bool {
	ids := map[prune.ID]bool{}
	for _, owner := range slices.DeleteFunc(slices.Clone(owners), controller.IsDeleted) {
		for _, entry := range controller.ApplierOf(owner).Inventory() {
			if id, err := cliobject.ParseObjMetadata(entry.ID); err == nil {
				ids[id] = true
			}
		}
	}
	return ids
}
