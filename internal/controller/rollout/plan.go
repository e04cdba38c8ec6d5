package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

const (
	defaultMaxInFlight = 10
	// restWave holds the clusters that no wave selects.
	restWave = "rest"
)

// Step is what a Fleet should do now.
type Step struct {
	// Status is the Fleet's, but for its conditions.
	Status fleet.Status
	// Message says in one sentence where the rollout stands.
	Message string
	// Write holds the members whose turn it is, as they should be.
	Write []*api.Kustomization
	// Remove holds the members that go.
	Remove []Removal
	// Wait, if set, is when the next step is due without any change.
	Wait time.Duration
}

// seat is one cluster's place in a rollout.
type seat struct {
	fleet.ClusterStatus
	wanted, member *api.Kustomization
}

type wave struct {
	fleet.Wave
	seats []*seat
}

// Next returns the step that is due. members are the Fleet's Kustomizations, by cluster.
// It needs no memory beyond them and the Fleet's status.
func Next(f *fleet.Fleet, clusters []Cluster, members map[string]*api.Kustomization, target fleet.Rollout) (Step, error) {
	step := Step{Status: carryOver(f.Status, target)}
	waves, err := seatAll(f, clusters, members, target)
	if err != nil {
		return step, err
	}
	rollout := &step.Status.Rollout
	rollout.Failed = rollout.Failed || !rollout.Completed && slices.ContainsFunc(waves, func(w wave) bool { return len(w.in(fleet.Failed)) > 0 })
	if back := f.Annotations[fleet.RollbackAnnotation] == target.ID || f.Spec.RollbackOnFailure && rollout.Failed; back && step.Status.LastGood != nil {
		step.rollBack(waves)
	} else {
		step.advance(f, waves)
	}
	for _, w := range waves {
		if len(w.seats) == 0 && w.Selector != nil && len(clusters) > 0 {
			step.Message += fmt.Sprintf("; wave %s selects no cluster", w.Name)
		}
		for _, s := range w.seats {
			step.Status.Clusters = append(step.Status.Clusters, s.ClusterStatus)
		}
	}
	return step, nil
}

func carryOver(saved fleet.Status, target fleet.Rollout) fleet.Status {
	status := fleet.Status{Rollout: saved.Rollout, LastGood: saved.LastGood, Conditions: saved.Conditions}
	if saved.Rollout.ID == target.ID {
		status.ProvenWaves = slices.Clone(saved.ProvenWaves)
		return status
	}
	if status.Rollout = target; saved.Rollout.Completed && saved.Phase != fleet.RollingBack && saved.Phase != fleet.RolledBack {
		status.LastGood = &saved.Rollout
	}
	return status
}

func seatAll(f *fleet.Fleet, clusters []Cluster, members map[string]*api.Kustomization, target fleet.Rollout) ([]wave, error) {
	waves := make([]wave, len(f.Spec.Waves), len(f.Spec.Waves)+1)
	for i, spec := range f.Spec.Waves {
		if waves[i].Wave = spec; spec.Selector == nil && i < len(waves)-1 {
			return nil, fmt.Errorf("spec.waves[%d] has no selector, so it leaves no cluster to the waves after it", i)
		}
	}
	waves = append(waves, wave{Wave: fleet.Wave{Name: restWave}})
	before := map[string]fleet.State{}
	for _, saved := range f.Status.Clusters {
		if f.Status.Rollout.ID == target.ID {
			before[saved.Name] = saved.State
		}
	}
	for _, cluster := range clusters {
		i, err := waveOf(waves, cluster)
		if err != nil {
			return nil, err
		}
		s := &seat{ClusterStatus: fleet.ClusterStatus{Name: cluster.Name, Wave: waves[i].Name, State: fleet.Pending}, member: members[cluster.Name]}
		if s.wanted, err = Member(f, cluster, target); err != nil {
			return nil, err
		}
		if s.member != nil && isLeaving(s.member) {
			s.member, s.State, s.Message = nil, fleet.Updating, "its old Kustomization has yet to go"
		}
		if s.member != nil {
			s.Revision, s.Message = s.member.Status.LastAppliedRevision, troubleOf(s.member)
			if s.member.Annotations[digestAnnotation] == s.wanted.Annotations[digestAnnotation] && s.member.Spec.Member.BackTo == "" {
				s.State, s.Message = stateOf(s.member, before[cluster.Name])
			}
		}
		waves[i].seats = append(waves[i].seats, s)
	}
	return waves, nil
}

func waveOf(waves []wave, cluster Cluster) (int, error) {
	for i, w := range waves[:len(waves)-1] {
		if selected, err := selects(w.Selector, cluster); err != nil {
			return 0, fmt.Errorf("spec.waves[%d].selector: %w", i, err)
		} else if selected || w.Selector == nil {
			return i, nil
		}
	}
	return len(waves) - 1, nil
}

func (w wave) in(states ...fleet.State) (seats []*seat) {
	for _, s := range w.seats {
		if slices.Contains(states, s.State) {
			seats = append(seats, s)
		}
	}
	return seats
}

// firstOpen returns the index of the first wave that is not done, or -1. One
// cluster must have been healthy: a wave that is all out of reach has tried nothing.
func (s *Step) firstOpen(waves []wave) int {
	for i, w := range waves {
		switch {
		case len(w.in(fleet.Pending, fleet.Updating, fleet.Failed)) > 0:
			return i
		case len(w.seats) == 0 || slices.Contains(s.Status.ProvenWaves, w.Name):
		case len(w.in(fleet.Healthy)) == 0:
			return i
		default:
			s.Status.ProvenWaves = append(s.Status.ProvenWaves, w.Name)
		}
	}
	return -1
}

func (s *Step) advance(f *fleet.Fleet, waves []wave) {
	status, all := &s.Status, wave{}
	for _, w := range waves {
		all.seats = append(all.seats, w.seats...)
	}
	s.refreshMetadata(all)
	i := s.firstOpen(waves)
	if untried := len(all.in(fleet.Pending, fleet.Updating, fleet.Failed)); i < 0 || untried == 0 && len(all.in(fleet.Healthy)) > 0 {
		status.Phase, status.Rollout.Completed = fleet.Complete, status.Rollout.Completed || len(all.seats) > 0
		s.Message = fmt.Sprintf("%s at %s%s", phrase.Count(len(all.in(fleet.Healthy)), "cluster is", "clusters are"), status.Rollout.Revision, leftBehind(all))
		return
	}
	current := waves[i]
	status.Wave = current.Name
	switch failed := all.in(fleet.Failed); {
	case len(failed) > 0:
		status.Phase, status.Wave = fleet.Halted, failed[0].Wave
		s.Message = fmt.Sprintf("%s failed in wave %s. %s: %s", phrase.Count(len(failed), "cluster", "clusters"), failed[0].Wave, failed[0].Name, failed[0].Message)
	case IsPaused(f):
		status.Phase, s.Message = fleet.Paused, "paused in wave "+current.Name
	case current.NeedsApproval && len(current.in(fleet.Pending)) > 0 && !slices.Contains(approvals(f), Approval(status.Rollout, current.Name)):
		status.Phase = fleet.AwaitingApproval
		s.Message = fmt.Sprintf("wave %s waits for approval of %s: sluice fleet approve %s/%s", current.Name, status.Rollout.Revision, f.Namespace, f.Name)
	default:
		room, pending := cmp.Or(current.MaxInFlight, f.Spec.MaxInFlight, defaultMaxInFlight)-len(all.in(fleet.Updating)), current.in(fleet.Pending)
		for _, next := range pending[:max(min(room, len(pending)), 0)] {
			next.State, s.Write = fleet.Updating, append(s.Write, next.wanted)
		}
		status.Phase = fleet.Progressing
		s.Message = fmt.Sprintf("wave %s: %d of %d at %s%s", current.Name, len(current.in(fleet.Healthy)), len(current.seats), status.Rollout.Revision, leftBehind(current))
	}
}

// refreshMetadata passes on labels and annotations, such as an approval of deletions, with no new rollout.
func (s *Step) refreshMetadata(all wave) {
	for _, seated := range all.in(fleet.Updating, fleet.Healthy, fleet.Failed, fleet.Unreachable) {
		if member := seated.member; member != nil && (!hasAll(member.Labels, seated.wanted.Labels) || !hasAll(member.Annotations, seated.wanted.Annotations)) {
			s.Write = append(s.Write, seated.wanted)
		}
	}
}

func hasAll(have, want map[string]string) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	return true
}

func leftBehind(w wave) (text string) {
	for _, state := range []fleet.State{fleet.Unreachable, fleet.Suspended} {
		if count := len(w.in(state)); count > 0 {
			text += fmt.Sprintf(", %d %s", count, strings.ToLower(string(state)))
		}
	}
	return text
}

// IsPaused reports whether the spec or an annotation pauses the Fleet.
func IsPaused(f *fleet.Fleet) bool {
	return f.Spec.Paused || f.Annotations[fleet.PausedAnnotation] == "true"
}

// Approval returns the entry of [fleet.ApproveAnnotation] that lets a wave of a rollout start.
func Approval(rollout fleet.Rollout, wave string) string { return rollout.ID + "/" + wave }

func approvals(f *fleet.Fleet) []string {
	return strings.Split(strings.ReplaceAll(f.Annotations[fleet.ApproveAnnotation], " ", ""), ",")
}
