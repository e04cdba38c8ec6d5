package rollout

import (
	"slices"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// failuresOf returns the rollout's failures: with the clusters that fail now, and without those that have ended.
func failuresOf(f *fleet.Fleet, rollout fleet.Rollout, waves []wave) []fleet.Failure {
	all := joined(waves)
	failing := wave{entries: append(all.in(fleet.Failed), silentAfterApply(waves)...)}
	failures := slices.DeleteFunc(slices.Clone(rollout.Failures), func(failure fleet.Failure) bool {
		state := all.stateOf(failure.Cluster)
		if failing.stateOf(failure.Cluster) != "" {
			return failure.Inherited // it is the rollout's own now
		}
		i := indexOf(waves, failure.Wave)
		waveIsHealthy := i >= 0 && len(waves[i].in(fleet.Healthy)) > 0
		provenAgain := failure.Inherited && waveIsHealthy
		return state == fleet.Healthy || provenAgain || isListed(f, fleet.SkipAnnotation, Approval(rollout, failure.Cluster))
	})
	for _, e := range failing.entries {
		if !hasFailure(failures, e.Name) {
			failures = append(failures, fleet.Failure{Cluster: e.Name, Wave: e.Wave, Message: e.Message})
		}
	}
	if rollout.Completed { // all that is left to stop is a cluster that has yet to catch up
		return slices.DeleteFunc(failures, func(failure fleet.Failure) bool {
			return len(joined(waves[indexOf(waves, failure.Wave)+1:]).in(fleet.Pending, fleet.Unreachable)) == 0
		})
	}
	for _, left := range leftUntried(f.Status, rollout, waves) {
		if !hasFailure(failures, left.Name) {
			failures = append(failures, fleet.Failure{Cluster: left.Name, Wave: left.Wave, Message: "it left before its wave had passed", Inherited: true})
		}
	}
	return failures
}

// silentAfterApply returns the clusters that have applied the rollout, and stopped answering before they were healthy.
// The rollout may be what took them down, so it must reach no later wave.
func silentAfterApply(waves []wave) (silent []*entry) {
	for i, w := range waves {
		if len(joined(waves[i+1:]).in(fleet.Pending)) == 0 {
			break
		}
		for _, e := range w.in(fleet.Unreachable) {
			isUnproven := awaitsHealth(e.member) || e.soaking
			if isUnproven && !e.skipped {
				silent = append(silent, e)
			}
		}
	}
	return silent
}

// leftUntried returns the clusters that have just left a wave empty, before it passed the rollout. The waves after it must not take that for a pass.
func leftUntried(saved fleet.Status, rollout fleet.Rollout, waves []wave) (left []fleet.ClusterStatus) {
	if saved.Rollout.ID != rollout.ID {
		return nil
	}
	for _, cluster := range saved.Clusters {
		i := indexOf(waves, cluster.Wave)
		if i < 0 || len(waves[i].entries) > 0 || slices.Contains(saved.ProvenWaves, cluster.Wave) {
			continue
		}
		if len(joined(waves[i+1:]).in(fleet.Pending)) > 0 {
			left = append(left, cluster)
		}
	}
	return left
}

// abandonedFailures returns the failures that no cluster can end any more, and that stand in the way of the open wave.
func abandonedFailures(failures []fleet.Failure, waves []wave, open int) (abandoned []fleet.Failure) {
	for _, failure := range failures {
		i := indexOf(waves, failure.Wave)
		if isSuspended(waves, failure) || i > open {
			continue
		}
		if i < 0 || !mayEnd(failure, waves[i]) {
			abandoned = append(abandoned, failure)
		}
	}
	return abandoned
}

// Skippable returns the clusters that a halted rollout could go on without: those that have failed, and those of a wave
// that has none to try it. A wave that must soak, and has no cluster at all, goes by its own name.
func Skippable(f *fleet.Fleet) (names []string) {
	status := f.Status
	var halted wave
	for _, cluster := range status.Clusters {
		if cluster.Wave == status.Wave {
			halted.entries = append(halted.entries, &entry{ClusterStatus: cluster})
		}
	}
	for _, failure := range status.Rollout.Failures {
		names = append(names, failure.Cluster)
	}
	if !halted.isIdle() {
		return names
	}
	mustSoak := slices.ContainsFunc(WavesInForce(f, status.Admission), func(w fleet.Wave) bool { return w.Name == status.Wave && w.Soak != nil })
	if mustSoak && len(halted.entries) == 0 && !slices.Contains(names, status.Wave) {
		names = append(names, status.Wave)
	}
	for _, e := range halted.entries {
		if !slices.Contains(names, e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// mayEnd reports whether the wave of a failure has a cluster whose health would end it.
func mayEnd(failure fleet.Failure, w wave) bool {
	if failure.Inherited {
		return len(w.entries) > 0
	}
	state := w.stateOf(failure.Cluster)
	return state != "" && state != fleet.Invalid
}

// retriesFirst returns the pending clusters of a wave that may start. While some that failed are tried again, no other does.
func retriesFirst(failures []fleet.Failure, w wave) []*entry {
	var retried wave
	for _, e := range w.in(fleet.Pending, fleet.Updating, fleet.Unreachable) {
		if slices.ContainsFunc(failures, func(failure fleet.Failure) bool { return failure.Cluster == e.Name && !failure.Inherited }) {
			retried.entries = append(retried.entries, e)
		}
	}
	if len(retried.entries) > 0 {
		return retried.in(fleet.Pending)
	}
	return w.in(fleet.Pending)
}

// isClearedFor reports whether no failure keeps the rollout from a cluster of wave i.
func isClearedFor(failures []fleet.Failure, waves []wave, i int, cluster string) bool {
	return !slices.ContainsFunc(failures, func(failure fleet.Failure) bool {
		at := indexOf(waves, failure.Wave)
		healthCounts := failure.Inherited || failure.Cluster == cluster
		couldEndIt := at == i && healthCounts
		return at <= i && !couldEndIt && !isSuspended(waves, failure)
	})
}

func hasOpenFailure(failures []fleet.Failure, waves []wave) bool {
	return slices.ContainsFunc(failures, func(failure fleet.Failure) bool { return !isSuspended(waves, failure) })
}

// isSuspended reports whether a person has suspended the member that failed, which lets the rollout pass it.
func isSuspended(waves []wave, failure fleet.Failure) bool {
	return slices.ContainsFunc(waves, func(w wave) bool { return w.stateOf(failure.Cluster) == fleet.Suspended })
}

func hasFailure(failures []fleet.Failure, cluster string) bool {
	return slices.ContainsFunc(failures, func(failure fleet.Failure) bool { return failure.Cluster == cluster })
}

// indexOf returns -1 for a wave that the spec no longer has.
func indexOf(waves []wave, name string) int {
	return slices.IndexFunc(waves, func(w wave) bool { return w.Name == name })
}

// stateOf returns "" for a cluster that is not in the wave.
func (w wave) stateOf(cluster string) fleet.State {
	for _, e := range w.entries {
		if e.Name == cluster {
			return e.State
		}
	}
	return ""
}
