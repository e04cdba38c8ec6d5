package rollout

import (
	"fmt"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// rollBack sends every cluster that has left the last good rollout back to it, all at once.
func (s *Step) rollBack(waves []wave) {
	good, moved := s.Status.LastGood, wave{}
	for _, w := range waves {
		for _, seated := range w.seats {
			if seated.State, seated.Message = fleet.Pending, ""; seated.member != nil && seated.member.Spec.Member.Rollout != good.ID {
				moved.seats = append(moved.seats, seated)
			}
		}
	}
	for _, seated := range moved.seats {
		if seated.member.Spec.Member.BackTo == good.ID {
			seated.State, seated.Message = stateOf(seated.member, "")
			continue
		}
		seated.wanted.Spec.Member.BackTo = good.ID
		seated.State, s.Write = fleet.Updating, append(s.Write, seated.wanted)
	}
	if s.Status.Phase = fleet.RolledBack; len(moved.in(fleet.Updating)) > 0 {
		s.Status.Phase = fleet.RollingBack
	}
	s.Message = fmt.Sprintf("%d of %s back from %s to %s%s", len(moved.in(fleet.Healthy)), phrase.Count(len(moved.seats), "cluster", "clusters"),
		s.Status.Rollout.Revision, good.Revision, leftBehind(moved))
	if failed := moved.in(fleet.Failed); len(failed) > 0 {
		s.Message += fmt.Sprintf(", %d failed. %s: %s", len(failed), failed[0].Name, failed[0].Message)
	}
}
