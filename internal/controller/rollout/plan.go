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
	// Withheld names the clusters whose turn it would be, but for [Observed.Holds].
	Withheld []string
	// Wait, if set, is when the next step is due without any change.
	Wait time.Duration
}

// Observed is what a step is decided from, beside the Fleet.
type Observed struct {
	Clusters []Cluster
	// Members are the Fleet's Kustomizations, by cluster.
	Members map[string]*api.Kustomization
	// Target is what [Target] returned.
	Target fleet.Rollout
	// Good is the snapshot of what [LastGood] returned, or nil if the log lacks it.
	Good *Snapshot
	// Holds says, by cluster, why one may not be updated now.
	Holds map[string]string
}

// entry is one cluster's place in a rollout.
type entry struct {
	fleet.ClusterStatus
	cluster Cluster
	// wanted is the member as the rollout would make it, and member as the cluster has it, or nil.
	wanted *api.Kustomization
	member *api.Kustomization
	// skipped says that a person lets the rollout go on without the cluster.
	skipped bool
	// hold says why the cluster may not be updated now, if it may not.
	hold string
	// soaking says that the cluster is healthy, and has not been for as long as its wave asks.
	soaking bool
}

type wave struct {
	fleet.Wave
	entries []*entry
	// cannotSoak says that the wave must soak before a later one starts, and has no cluster to do that.
	cannotSoak bool
}

// Next returns the step that is due. It needs no memory beyond the members and the Fleet's status.
func Next(f *fleet.Fleet, seen Observed) (Step, error) {
	step := Step{Status: carryOver(f, seen.Target)}
	waves, err := assignWaves(f, seen)
	if err != nil {
		return step, err
	}
	all := joined(waves)
	markSoaking(f, waves, step.Status)
	rollout := &step.Status.Rollout
	if !rollout.Completed && len(all.in(fleet.Failed)) > 0 {
		rollout.Failed = true
	}
	rollout.Failures = failuresOf(f, *rollout, waves)
	if IsRejected(f, *rollout) && step.Status.LastGood != nil {
		step.rollBack(all)
	} else {
		step.advance(f, waves)
	}
	step.catchUp(f, waves, seen.Good)
	for _, w := range waves {
		if len(w.entries) == 0 && w.Selector != nil && len(seen.Clusters) > 0 && !w.cannotSoak {
			step.Message += fmt.Sprintf("; wave %s selects no cluster", w.Name)
		}
	}
	for _, e := range all.entries {
		if e.soaking && e.State == fleet.Healthy && !goesBack(step.Status.Phase) {
			e.State = fleet.Soaking
		}
		step.Status.Clusters = append(step.Status.Clusters, e.ClusterStatus)
	}
	return step, nil
}

func assignWaves(f *fleet.Fleet, seen Observed) ([]wave, error) {
	var waves []wave
	for i, spec := range f.Spec.Waves {
		if spec.Selector == nil && i < len(f.Spec.Waves)-1 {
			return nil, fmt.Errorf("spec.waves[%d] has no selector, so it leaves no cluster to the waves after it", i)
		}
		waves = append(waves, wave{Wave: spec})
	}
	waves = append(waves, wave{Wave: fleet.Wave{Name: restWave}})
	before := map[string]fleet.ClusterStatus{}
	for _, saved := range f.Status.Clusters {
		if f.Status.Rollout.ID != seen.Target.ID {
			saved.State = ""
		}
		if saved.State == fleet.Soaking {
			saved.State = fleet.Healthy
		}
		before[saved.Name] = saved
	}
	for _, cluster := range seen.Clusters {
		i, err := waveOf(f.Spec.Waves, cluster)
		if err != nil {
			return nil, err
		}
		e := &entry{cluster: cluster, ClusterStatus: fleet.ClusterStatus{Name: cluster.Name, Wave: waves[i].Name, State: fleet.Invalid, Message: shorten(cluster.Fault)}}
		e.skipped = isListed(f, fleet.SkipAnnotation, Approval(seen.Target, cluster.Name))
		e.hold = seen.Holds[cluster.Name]
		if cluster.Fault == "" {
			e.wanted, err = Member(f, cluster, seen.Target)
			if err != nil {
				return nil, err
			}
			e.read(seen.Members[cluster.Name], before[cluster.Name])
		}
		waves[i].entries = append(waves[i].entries, e)
	}
	return waves, nil
}

// read fills the entry from its member, if there is one, and from what the status last said of it.
func (e *entry) read(member *api.Kustomization, before fleet.ClusterStatus) {
	e.State = fleet.Pending
	if member == nil {
		return
	}
	if isLeaving(member) {
		e.State = fleet.Updating
		e.Message = "its old Kustomization has yet to go"
		return
	}
	e.member = member
	e.Message = failureOf(member)
	e.CatchUp = catchUpOf(member, before.CatchUp)
	if hasHadTurn(member, e.wanted) {
		e.State, e.Message = stateOf(member, before.State)
	}
	e.Revision = revisionOf(member, e.State)
	switch {
	case e.State == fleet.Updating && e.CatchUp == fleet.Waiting:
		e.State = fleet.Unreachable
	case e.State == fleet.Unreachable && e.CatchUp == fleet.Granted:
		e.State = fleet.Updating
	case e.State == fleet.Healthy:
		e.State = pruningStateOf(member, before.State)
	}
}

// waveOf returns the index of a cluster's wave, which is len(waves) for the rest.
func waveOf(waves []fleet.Wave, cluster Cluster) (int, error) {
	for i, w := range waves {
		selected, err := selects(w.Selector, cluster)
		if err != nil {
			return 0, fmt.Errorf("spec.waves[%d].selector: %w", i, err)
		}
		if selected || w.Selector == nil {
			return i, nil
		}
	}
	return len(waves), nil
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

func (w wave) isUnfinished() bool {
	return len(w.in(fleet.Pending, fleet.Updating, fleet.DeletionsHeld, fleet.Failed)) > 0 || len(w.soaking()) > 0
}

// isIdle reports whether no cluster of a wave can try the rollout until a person acts.
func (w wave) isIdle() bool { return len(w.in(fleet.Suspended, fleet.Invalid)) == len(w.entries) }

// isLeftOut reports whether a wave is empty, or has only idle clusters that a person has skipped.
func (w wave) isLeftOut() bool {
	return w.isIdle() && !slices.ContainsFunc(w.entries, func(e *entry) bool { return !e.skipped })
}

// firstOpen returns the index of the first wave that is not done, or -1, and proven with the waves before that one.
// One cluster must have been healthy: a wave whose clusters are all unreachable has tried nothing.
func firstOpen(waves []wave, proven []string, failures []fleet.Failure) (int, []string) {
	for i, w := range waves {
		hasFailed := slices.ContainsFunc(failures, func(failure fleet.Failure) bool { return failure.Wave == w.Name && !isSuspended(waves, failure) })
		switch {
		case w.isUnfinished() || hasFailed || w.cannotSoak:
			return i, proven
		case w.isLeftOut() || slices.Contains(proven, w.Name):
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
	open, proven := firstOpen(waves, status.ProvenWaves, status.Rollout.Failures)
	status.ProvenWaves = proven
	abandoned := abandonedFailures(status.Rollout.Failures, waves, open)
	healthy := len(all.in(fleet.Healthy))
	allTried := !all.isUnfinished() && healthy > 0 && !hasOpenFailure(status.Rollout.Failures, waves)
	isDone := open < 0 || allTried
	status.Phase = fleet.Progressing
	moved := s.refresh(all)
	switch failed := all.in(fleet.Failed); {
	case len(failed) > 0:
		status.Phase = fleet.Halted
		status.Wave = failed[0].Wave
		s.Message = fmt.Sprintf("%s failed in wave %s. %s: %s", phrase.Count(len(failed), "cluster", "clusters"), failed[0].Wave, failed[0].Name, failed[0].Message)
	case len(abandoned) > 0:
		status.Phase = fleet.Halted
		status.Wave = abandoned[0].Wave
		s.Message = fmt.Sprintf("wave %s has not passed %s, and no longer has %s. To go on without it: sluice fleet skip %s/%s. %[3]s: %[6]s",
			abandoned[0].Wave, status.Rollout.Revision, abandoned[0].Cluster, f.Namespace, f.Name, abandoned[0].Message)
	case moved > 0:
		s.Message = fmt.Sprintf("%s to %s, which renders the same", phrase.Count(moved, "cluster moves", "clusters move"), status.Rollout.Revision)
	case isDone:
		status.Phase = fleet.Complete
		status.Rollout.Completed = status.Rollout.Completed || healthy > 0
		s.Message = fmt.Sprintf("%s at %s%s", phrase.Count(healthy, "cluster is", "clusters are"), status.Rollout.Revision, leftBehind(all))
	case waves[open].isIdle():
		s.haltAtIdle(f, waves[open])
	default:
		s.advanceWave(f, waves[open], all)
	}
}

func (s *Step) haltAtIdle(f *fleet.Fleet, w wave) {
	s.Status.Phase = fleet.Halted
	s.Status.Wave = w.Name
	if w.cannotSoak {
		s.Message = fmt.Sprintf("wave %s must soak, and selects no cluster. Give it one or, to go on without the wave: sluice fleet skip %s/%s", w.Name, f.Namespace, f.Name)
		return
	}
	s.Message = fmt.Sprintf("wave %s has not passed %s, and has no cluster to try it%s. Resume a member or fix a Secret or, to go on without the wave: sluice fleet skip %s/%s",
		w.Name, s.Status.Rollout.Revision, leftBehind(w), f.Namespace, f.Name)
	for _, failure := range s.Status.Rollout.Failures {
		if failure.Wave == w.Name {
			s.Message += ". " + failure.Cluster + ": " + failure.Message
			break
		}
	}
}

func (s *Step) advanceWave(f *fleet.Fleet, current, all wave) {
	status := &s.Status
	status.Wave = current.Name
	pending := current.in(fleet.Pending)
	holding := current.in(fleet.DeletionsHeld)
	switch {
	case IsPaused(f):
		status.Phase = fleet.Paused
		s.Message = "paused in wave " + current.Name
	case current.NeedsApproval && len(pending) > 0 && !isListed(f, fleet.ApproveAnnotation, Approval(status.Rollout, current.Name)):
		status.Phase = fleet.AwaitingApproval
		s.Message = fmt.Sprintf("wave %s waits for approval of %s: sluice fleet approve %s/%s", current.Name, status.Rollout.Revision, f.Namespace, f.Name)
	case len(holding) > 0 && len(current.in(fleet.Pending, fleet.Updating)) == 0:
		status.Phase = fleet.AwaitingApproval
		s.Message = fmt.Sprintf("wave %s waits for approval of the deletions that %s at %s: sluice approve %s/%s",
			current.Name, phrase.Count(len(holding), "cluster holds", "clusters hold"), status.Rollout.Revision, f.Namespace, holding[0].member.Name)
	default:
		for _, next := range retriesFirst(status.Rollout.Failures, current) {
			if !s.withholds(next) && hasRoom(f, current, all) {
				s.start(next)
			}
		}
		s.Message = fmt.Sprintf("wave %s: %d of %d at %s%s", current.Name, len(current.in(fleet.Healthy)), len(current.entries), status.Rollout.Revision, leftBehind(current))
		s.Message += current.describeSoak() + current.describeHolds()
		for _, failure := range status.Rollout.Failures {
			if !failure.Inherited && current.stateOf(failure.Cluster) == fleet.Unreachable {
				s.Message += "; later waves wait for " + failure.Cluster
				break
			}
		}
	}
}

// withholds reports whether a cluster must wait although its turn has come, and notes that.
func (s *Step) withholds(e *entry) bool {
	if e.hold != "" && !slices.Contains(s.Withheld, e.Name) {
		e.Message = shorten(e.hold)
		s.Withheld = append(s.Withheld, e.Name)
	}
	return e.hold != ""
}

func (w wave) describeHolds() string {
	held := slices.DeleteFunc(w.in(fleet.Pending), func(e *entry) bool { return e.hold == "" })
	if len(held) == 0 {
		return ""
	}
	return fmt.Sprintf("; %s. %s: %s", phrase.Count(len(held), "cluster waits", "clusters wait"), held[0].Name, held[0].hold)
}

// start gives a cluster its turn.
func (s *Step) start(e *entry) {
	e.State = fleet.Updating
	e.CatchUp = ""
	s.Write = append(s.Write, e.wanted)
}

// hasRoom reports whether one more cluster of a wave may be updated.
func hasRoom(f *fleet.Fleet, w, all wave) bool {
	room := cmp.Or(w.MaxInFlight, f.Spec.MaxInFlight, defaultMaxInFlight)
	for _, e := range all.entries {
		if e.State == fleet.Updating || e.CatchUp == fleet.Granted {
			room--
		}
		if room == 0 {
			return false
		}
	}
	return true
}

// refresh passes on what needs no rollout: labels, annotations such as an approval of deletions, and a
// revision or variables that render the same. It returns how many healthy clusters must now report again.
func (s *Step) refresh(all wave) (moved int) {
	for _, e := range all.in(fleet.Updating, fleet.Healthy, fleet.DeletionsHeld, fleet.Failed, fleet.Unreachable) {
		if e.member == nil || e.member.Status.Rollback != nil {
			continue
		}
		if hasAll(e.member.Labels, e.wanted.Labels) && hasAll(e.member.Annotations, e.wanted.Annotations) {
			continue
		}
		s.Write = append(s.Write, e.wanted)
		if e.State == fleet.Healthy && e.member.Annotations[digestAnnotation] != e.wanted.Annotations[digestAnnotation] {
			e.State = fleet.Updating
			moved++
		}
	}
	return moved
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
	for _, state := range []fleet.State{fleet.Unreachable, fleet.Suspended, fleet.Invalid} {
		if count := len(w.in(state)); count > 0 {
			text += fmt.Sprintf(", %d %s", count, strings.ToLower(string(state)))
		}
	}
	if count := len(w.in(fleet.DeletionsHeld)); count > 0 {
		text += fmt.Sprintf(", %d with deletions held", count)
	}
	return text
}

// IsPaused reports whether the spec or an annotation pauses the Fleet.
func IsPaused(f *fleet.Fleet) bool {
	return f.Spec.Paused || f.Annotations[fleet.PausedAnnotation] == "true"
}

// Approval returns the entry of [fleet.ApproveAnnotation] for a wave, or of [fleet.SkipAnnotation] for a cluster.
func Approval(rollout fleet.Rollout, name string) string { return rollout.ID + "/" + name }

func isListed(f *fleet.Fleet, annotation, entry string) bool {
	return slices.Contains(strings.Split(strings.ReplaceAll(f.Annotations[annotation], " ", ""), ","), entry)
}
