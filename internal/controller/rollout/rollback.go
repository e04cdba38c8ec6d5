package rollout

import (
	"fmt"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// DescribeRollback returns the words that follow "back". At one revision, they name what else differs.
func DescribeRollback(from, to fleet.Rollout) string {
	what := "variables, remote bases or plug-ins"
	switch {
	case from.Revision != to.Revision:
		return "from " + from.Revision + " to " + to.Revision
	case to.Inputs.Template == "":
		what = "render"
	case from.Inputs.Template != to.Inputs.Template:
		what = "template and overrides"
	case from.Inputs.Artifact != to.Inputs.Artifact:
		what = "files"
	}
	return "to the earlier " + what + " at " + to.Revision
}

// rollBack sends every cluster that has left the last good rollout back to it, all at once.
func (s *Step) rollBack(all wave) {
	good := s.Status.LastGood
	var moved wave
	for _, e := range all.entries {
		if e.State == fleet.Invalid {
			continue
		}
		e.State = fleet.Pending
		e.Message = ""
		if e.member != nil && e.member.Spec.Member.Rollout != good.ID {
			moved.entries = append(moved.entries, e)
		}
	}
	for _, e := range moved.entries {
		if e.member.Spec.Member.BackTo == good.ID {
			e.State, e.Message = stateOf(e.member, "")
			continue
		}
		e.wanted.Spec.Member.BackTo = good.ID
		s.start(e)
	}
	s.Status.Phase = fleet.RolledBack
	if len(moved.in(fleet.Updating)) > 0 {
		s.Status.Phase = fleet.RollingBack
	}
	s.Message = fmt.Sprintf("%d of %s back %s%s", len(moved.in(fleet.Healthy)), phrase.Count(len(moved.entries), "cluster", "clusters"),
		DescribeRollback(s.Status.Rollout, *good), leftBehind(moved))
	if failed := moved.in(fleet.Failed); len(failed) > 0 {
		s.Message += fmt.Sprintf(", %d failed. %s: %s", len(failed), failed[0].Name, failed[0].Message)
	}
}
