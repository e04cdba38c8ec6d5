package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// finding is how an offer compares with an earlier rollout. Failure says why it does not render.
type finding struct {
	likeness rollout.Likeness
	failure  string
}

// group is the clusters that have the same overrides in an earlier rollout, and the same in the offer.
type group struct {
	// before is nil if the log lacks the earlier rollout's snapshot.
	before *api.Kustomization
	after  *api.Kustomization
	// reached are the members that have the earlier rollout.
	reached []*api.Kustomization
}

// recheck compares the offer with the rollout that is rolled back. A needless rollout would give each cluster the
// rejected render, so doubt is no difference here. The note, if any, says why the rollback holds. It may return [errRendering].
func (c comparison) recheck(ctx context.Context, rejected fleetv1.Rollout) (recheck rollout.Recheck, note string, err error) {
	f := c.trials.fleet
	if rollout.HasInputsOf(f, rejected, c.offer) {
		return rollout.Recheck{Objects: rollout.Same}, "", nil
	}
	before, err := ReadSnapshot(ctx, c.trials.env, rejected.Inputs.Snapshot)
	if err != nil {
		return recheck, "", err
	}
	found, err := c.compareWith(ctx, rejected, before)
	if err != nil {
		return recheck, "", err
	}
	recheck.Objects = found.likeness
	recheck.OtherChecks = before != nil && !before.ChecksLike(c.snapshot)
	switch {
	case found.likeness == rollout.Broken:
		note = fmt.Sprintf("the rollback holds, since %s does not render: %s", c.offer.Revision, found.failure)
	case found.likeness == rollout.Unknown && rollout.DiffersOnlyInPins(f, rejected, c.offer): // a new log gives the pins another digest
		recheck.Objects = rollout.Same
	case found.likeness == rollout.Unknown:
		note = fmt.Sprintf("%s cannot be compared with the rejected render. To roll it out: sluice fleet resume %s/%s", c.offer.Revision, f.Namespace, f.Name)
	case found.likeness == rollout.Same && recheck.OtherChecks:
		recheck.OnlyTemplate, err = c.rendersLikeOtherTemplate(ctx, *f.Status.LastGood)
	}
	return recheck, note, err
}

// rendersLikeOtherTemplate is [comparison.rendersAlike] for a rollout whose template may not be the offer's.
func (c comparison) rendersLikeOtherTemplate(ctx context.Context, earlier fleetv1.Rollout) (bool, error) {
	before, err := ReadSnapshot(ctx, c.trials.env, earlier.Inputs.Snapshot)
	if before == nil {
		return false, err
	}
	found, err := c.compareWith(ctx, earlier, before)
	return err == nil && found.likeness == rollout.Same, err
}

// compareWith compares the offer with an earlier rollout, each with its own template. Before is nil if the log lacks it.
func (c comparison) compareWith(ctx context.Context, earlier fleetv1.Rollout, before *rollout.Snapshot) (finding, error) {
	_, unchanged, err := c.readsLikeRun(ctx, earlier.Inputs.Run)
	if unchanged || err != nil {
		return finding{likeness: rollout.Same}, err
	}
	result := finding{likeness: rollout.Unknown}
	var unfinished error
	neverRendered := false
	for i, group := range c.groups(earlier.ID, before) {
		now, then, err := c.renderBoth(ctx, group, before)
		switch {
		case i > 0 && errors.Is(err, errRendering): // the first is tried alone, since most changes show in any cluster
			unfinished = err
		case err != nil:
			return finding{}, err
		case now.render == nil:
			result = finding{rollout.Broken, now.failure}
		case then.failure != "" && len(group.reached) > 0:
			return finding{likeness: rollout.Different}, nil
		case then.render == nil: // it may fail only today, as after a key's rotation
			neverRendered = neverRendered || then.failure != ""
		case !c.trials.same(*then.render, *now.render):
			return finding{likeness: rollout.Different}, nil
		case result.likeness == rollout.Unknown:
			result.likeness = rollout.Same
		}
	}
	if result.likeness == rollout.Unknown && neverRendered {
		result.likeness = rollout.Different
	}
	return result, unfinished
}

// renderBoth renders the offer and, if that succeeds, the earlier rollout. Where that can no longer be rendered, a member's own render stands in.
func (c comparison) renderBoth(ctx context.Context, group *group, before *rollout.Snapshot) (now, then outcome, err error) {
	now, err = c.trials.try(ctx, group.after, c.snapshot)
	if now.render == nil {
		return now, then, err
	}
	if group.before != nil {
		then, err = c.trials.try(ctx, group.before, before)
	}
	if then.render != nil || err != nil {
		return now, then, err
	}
	for _, member := range group.reached {
		if own, err := OwnRender(ctx, c.trials.env, member); own != nil || err != nil {
			return now, outcome{render: own}, err
		}
	}
	return now, then, nil
}

func (c comparison) groups(earlierID string, before *rollout.Snapshot) (groups []*group) {
	f := c.trials.fleet
	byVariants := map[string]*group{}
	for _, cluster := range c.trials.clusters {
		after, err := rollout.Member(f, cluster, fleetv1.Rollout{})
		if err != nil {
			continue // the plan reports it
		}
		member := c.members[cluster.Name]
		own := &group{after: after}
		variants := rollout.Variant(after)
		if before != nil {
			own.before = before.MemberFor(f, cluster, member)
		}
		if own.before != nil {
			variants += rollout.Variant(own.before)
		}
		if byVariants[variants] == nil {
			byVariants[variants] = own
			groups = append(groups, own)
		}
		if member != nil && member.Spec.Member.Rollout == earlierID {
			byVariants[variants].reached = append(byVariants[variants].reached, member)
		}
	}
	return groups
}
