package rollout

import (
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

// ReturnedMessage is that of a member's Ready condition when its cluster has missed its turn, and answers again.
const ReturnedMessage = "the cluster answers again, and is updated when the rollout goes on and has room"

// AwaitsCatchUp reports whether a member has missed its turn, and may not apply its rollout yet.
func AwaitsCatchUp(f *fleet.Fleet, member *api.Kustomization) bool {
	unreachable := readyOf(member).Reason == UnreachableReason
	i := slices.IndexFunc(f.Status.Clusters, func(c fleet.ClusterStatus) bool { return c.Name == member.Spec.Member.Cluster })
	if i < 0 {
		return unreachable
	}
	cluster := f.Status.Clusters[i]
	if cluster.State == fleet.Failed || cluster.CatchUp == fleet.Granted { // only its own retry can end a halt
		return false
	}
	return unreachable || cluster.CatchUp == fleet.Waiting
}

func readyOf(member *api.Kustomization) metav1.Condition {
	if ready := apimeta.FindStatusCondition(member.Status.Conditions, meta.ReadyCondition); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

func hasReturned(member *api.Kustomization) bool {
	ready := readyOf(member)
	return ready.Reason == UnreachableReason && ready.Message == ReturnedMessage
}

// catchUpOf remembers a missed turn until the member has an outcome, since each new run hides that its cluster was unreachable.
func catchUpOf(member *api.Kustomization, before fleet.CatchUp) fleet.CatchUp {
	switch state, _ := stateOf(member, ""); {
	case state == fleet.Unreachable && before == fleet.Granted && hasReturned(member):
		return before
	case state == fleet.Unreachable:
		return fleet.Waiting
	case state != fleet.Updating:
		return ""
	case before == fleet.Granted && slices.Contains([]string{meta.DependencyNotReadyReason, api.ChangeHeldReason}, readyOf(member).Reason): // it may wait for long, and must not take the room
		return fleet.Waiting
	}
	return before
}

// catchUp uses the room that the rollout has left. It brings the clusters that are new or have returned to what their waves run.
func (s *Step) catchUp(f *fleet.Fleet, waves []wave, good *Snapshot) {
	all := joined(waves)
	for i, w := range waves {
		for _, e := range w.entries {
			switch {
			case e.member == nil && e.State == fleet.Pending && hasRoom(f, w, all):
				s.join(f, e, s.runsRollout(waves, i), good)
			case e.member == nil || !hasReturned(e.member):
			case !s.mayCatchUp(f, waves, i, e):
				e.setCatchUp(fleet.Waiting)
			case e.CatchUp == fleet.Waiting && hasRoom(f, w, all):
				e.setCatchUp(fleet.Granted)
			}
		}
	}
}

func (e *entry) setCatchUp(to fleet.CatchUp) {
	if e.CatchUp == "" { // it has just had its turn
		return
	}
	e.CatchUp = to
	switch {
	case e.State == fleet.Unreachable && to == fleet.Granted:
		e.State = fleet.Updating
	case e.State == fleet.Updating && to == fleet.Waiting:
		e.State = fleet.Unreachable
	}
}

func goesBack(phase fleet.Phase) bool { return phase == fleet.RollingBack || phase == fleet.RolledBack }

// runsRollout reports whether the current rollout is what wave i runs.
func (s *Step) runsRollout(waves []wave, i int) bool {
	return !goesBack(s.Status.Phase) && slices.Contains(s.Status.ProvenWaves, waves[i].Name) && isClearedFor(s.Status.Rollout.Failures, waves, i, "")
}

func (s *Step) mayCatchUp(f *fleet.Fleet, waves []wave, i int, e *entry) bool {
	status := s.Status
	if e.State == fleet.Failed {
		return false // it needs no leave to try again
	}
	if id := e.member.Spec.Member.Rollout; id != status.Rollout.ID {
		return status.LastGood != nil && id == status.LastGood.ID
	}
	goesOn := !IsPaused(f) && !goesBack(status.Phase) && status.Phase != fleet.Halted
	return goesOn && isClearedFor(status.Rollout.Failures, waves, i, e.Name)
}

// join gives a cluster its first member: at the current rollout if its wave runs that, and else at the last good one.
func (s *Step) join(f *fleet.Fleet, e *entry, current bool, good *Snapshot) {
	if current && !s.withholds(e) {
		s.start(e)
	}
	if current || s.Status.LastGood == nil || good == nil || s.withholds(e) {
		return
	}
	member, err := Member(good.fleetFor(f, e.Name), e.cluster, *s.Status.LastGood)
	if err != nil {
		e.Message = shorten(err.Error())
		return
	}
	member.Spec.Member.Behind = true
	e.CatchUp = fleet.Granted
	s.Write = append(s.Write, member)
}
