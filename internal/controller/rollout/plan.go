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

// entry is one cluster's place in a rollout.
type entry struct {
	fleet.ClusterStatus
	// wanted is the member as the rollout would make it, and member as the cluster has it, or nil.
	wanted *api.Kustomization
	member *api.Kustomization
}

type wave struct {
	fleet.Wave
	entries []*entry
}

// Next returns the step that is due. Members are the Fleet's Kustomizations, by cluster.
// It needs no memory beyond them and the Fleet's status.
func Next(f *fleet.Fleet, clusters []Cluster, members map[string]*api.Kustomization, target fleet.Rollout) (Step, error) {
	step := Step{Status: carryOver(f.Status, target)}
	waves, err := assignWaves(f, clusters, members, target)
	if err != nil {
		return step, err
	}
	all := joined(waves)
	rollout := &step.Status.Rollout
	if !rollout.Completed && len(all.in(fleet.Failed)) > 0 {
		rollout.Failed = true
	}
	requested := f.Annotations[fleet.RollbackAnnotation] == target.ID
	automatic := f.Spec.RollbackOnFailure && rollout.Failed
	if goesBack := requested || automatic; goesBack && step.Status.LastGood != nil {
		step.rollBack(all)
	} else {
		step.advance(f, waves)
	}
	for _, w := range waves {
		if len(w.entries) == 0 && w.Selector != nil && len(clusters) > 0 {
			step.Message += fmt.Sprintf("; wave %s selects no cluster", w.Name)
		}
	}
	for _, e := range all.entries {
		step.Status.Clusters = append(step.Status.Clusters, e.ClusterStatus)
	}
	return step, nil
}

// carryOver returns what the next status keeps of the saved one.
func carryOver(saved fleet.Status, target fleet.Rollout) fleet.Status {
	status := fleet.Status{Rollout: saved.Rollout, LastGood: saved.LastGood, Conditions: saved.Conditions}
	if saved.Rollout.ID == target.ID {
		status.ProvenWaves = slices.Clone(saved.ProvenWaves)
		return status
	}
	status.Rollout = target
	if saved.Rollout.Completed && saved.Phase != fleet.RollingBack && saved.Phase != fleet.RolledBack {
		status.LastGood = &saved.Rollout
	}
	return status
}

func assignWaves(f *fleet.Fleet, clusters []Cluster, members map[string]*api.Kustomization, target fleet.Rollout) ([]wave, error) {
	var waves []wave
	for i, spec := range f.Spec.Waves {
		if spec.Selector == nil && i < len(f.Spec.Waves)-1 {
			return nil, fmt.Errorf("spec.waves[%d] has no selector, so it leaves no cluster to the waves after it", i)
		}
		waves = append(waves, wave{Wave: spec})
	}
	waves = append(waves, wave{Wave: fleet.Wave{Name: restWave}})
	before := map[string]fleet.State{}
	if f.Status.Rollout.ID == target.ID {
		for _, saved := range f.Status.Clusters {
			before[saved.Name] = saved.State
		}
	}
	for _, cluster := range clusters {
		i, err := waveOf(waves, cluster)
		if err != nil {
			return nil, err
		}
		wanted, err := Member(f, cluster, target)
		if err != nil {
			return nil, err
		}
		e := newEntry(wanted, members[cluster.Name], before[cluster.Name])
		e.Name = cluster.Name
		e.Wave = waves[i].Name
		waves[i].entries = append(waves[i].entries, e)
	}
	return waves, nil
}

func newEntry(wanted, member *api.Kustomization, before fleet.State) *entry {
	e := &entry{ClusterStatus: fleet.ClusterStatus{State: fleet.Pending}, wanted: wanted}
	switch {
	case member == nil:
	case isLeaving(member):
		e.State = fleet.Updating
		e.Message = "its old Kustomization has yet to go"
	default:
		e.member = member
		e.Revision = member.Status.LastAppliedRevision
		e.Message = failureOf(member)
		if member.Annotations[digestAnnotation] == wanted.Annotations[digestAnnotation] && member.Spec.Member.BackTo == "" {
			e.State, e.Message = stateOf(member, before)
		}
	}
	return e
}

func waveOf(waves []wave, cluster Cluster) (int, error) {
	for i, w := range waves[:len(waves)-1] {
		selected, err := selects(w.Selector, cluster)
		if err != nil {
			return 0, fmt.Errorf("spec.waves[%d].selector: %w", i, err)
		}
		if selected || w.Selector == nil {
			return i, nil
		}
	}
	return len(waves) - 1, nil
}

// joined returns the clusters of all the waves as one.
func joined(waves []wave) (all wave) {
	for _, w := range waves {
		all.entries = append(all.entries, w.entries...)
	}
	return all
}

func (w wave) in(states ...fleet.State) (entries []*entry) {
	for _, e := range w.entries {
		if slices.Contains(states, e.State) {
			entries = append(entries, e)
		}
	}
	return entries
}

func (w wave) isUnfinished() bool { return len(w.in(fleet.Pending, fleet.Updating, fleet.Failed)) > 0 }

// firstOpen returns the index of the first wave that is not done, or -1, and proven with the waves before that one.
// One cluster must have been healthy: a wave whose clusters are all unreachable has tried nothing.
func firstOpen(waves []wave, proven []string) (int, []string) {
	for i, w := range waves {
		switch {
		case w.isUnfinished():
			return i, proven
		case len(w.entries) == 0 || slices.Contains(proven, w.Name):
		case len(w.in(fleet.Healthy)) == 0:
			return i, proven
		default:
			proven = append(proven, w.Name)
		}
	}
	return -1, proven
}

func (s *Step) advance(f *fleet.Fleet, waves []wave) {
	status := &s.Status
	all := joined(waves)
	s.refreshMetadata(all)
	open, proven := firstOpen(waves, status.ProvenWaves)
	status.ProvenWaves = proven
	healthy := len(all.in(fleet.Healthy))
	allTried := !all.isUnfinished() && healthy > 0
	if open < 0 || allTried {
		status.Phase = fleet.Complete
		status.Rollout.Completed = status.Rollout.Completed || len(all.entries) > 0
		s.Message = fmt.Sprintf("%s at %s%s", phrase.Count(healthy, "cluster is", "clusters are"), status.Rollout.Revision, leftBehind(all))
		return
	}
	current := waves[open]
	status.Wave = current.Name
	pending := current.in(fleet.Pending)
	switch failed := all.in(fleet.Failed); {
	case len(failed) > 0:
		status.Phase = fleet.Halted
		status.Wave = failed[0].Wave
		s.Message = fmt.Sprintf("%s failed in wave %s. %s: %s", phrase.Count(len(failed), "cluster", "clusters"), failed[0].Wave, failed[0].Name, failed[0].Message)
	case IsPaused(f):
		status.Phase = fleet.Paused
		s.Message = "paused in wave " + current.Name
	case current.NeedsApproval && len(pending) > 0 && !slices.Contains(approvals(f), Approval(status.Rollout, current.Name)):
		status.Phase = fleet.AwaitingApproval
		s.Message = fmt.Sprintf("wave %s waits for approval of %s: sluice fleet approve %s/%s", current.Name, status.Rollout.Revision, f.Namespace, f.Name)
	default:
		room := cmp.Or(current.MaxInFlight, f.Spec.MaxInFlight, defaultMaxInFlight) - len(all.in(fleet.Updating))
		for _, next := range pending[:max(min(room, len(pending)), 0)] {
			next.State = fleet.Updating
			s.Write = append(s.Write, next.wanted)
		}
		status.Phase = fleet.Progressing
		s.Message = fmt.Sprintf("wave %s: %d of %d at %s%s", current.Name, len(current.in(fleet.Healthy)), len(current.entries), status.Rollout.Revision, leftBehind(current))
	}
}

// refreshMetadata passes on labels and annotations, such as an approval of deletions, with no new rollout.
func (s *Step) refreshMetadata(all wave) {
	for _, e := range all.in(fleet.Updating, fleet.Healthy, fleet.Failed, fleet.Unreachable) {
		if e.member == nil {
			continue
		}
		if !hasAll(e.member.Labels, e.wanted.Labels) || !hasAll(e.member.Annotations, e.wanted.Annotations) {
			s.Write = append(s.Write, e.wanted)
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
