package rollout

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

const (
	// longestSoakPause is the most time between two health checks of a member that soaks.
	longestSoakPause = 15 * time.Second
	// longestSoakGap is for how long a member may go unchecked, as during a restart, before its soak starts again.
	longestSoakGap = 2 * time.Minute
)

// HealthCheck is a finished run of a member.
type HealthCheck struct {
	// Passed says that the run has checked health, and found every object healthy at its first look.
	Passed bool
	Ended  time.Time
}

// soakOf returns how long a member's wave soaks, or 0.
func soakOf(member *api.Kustomization) time.Duration {
	length, err := time.ParseDuration(member.Annotations[api.SoakAnnotation])
	if err != nil || member.Spec.Member == nil || member.Spec.Member.BackTo != "" {
		return 0
	}
	return length
}

// SoakAfter returns what a member's status.soak must say after a run.
func SoakAfter(member *api.Kustomization, check HealthCheck) *api.Soak {
	length := soakOf(member)
	if length == 0 || !check.Passed {
		return nil
	}
	soak := member.Status.Soak
	rollout := member.Spec.Member.Rollout
	ended := metav1.NewMicroTime(check.Ended.Truncate(time.Microsecond))
	switch {
	case soak.HasLasted(rollout, length):
		return soak
	case soak == nil || soak.Rollout != rollout || check.Ended.Sub(soak.Checked.Time) > longestSoakGap:
		return &api.Soak{Rollout: rollout, Since: ended, Checked: ended}
	}
	return &api.Soak{Rollout: rollout, Since: soak.Since, Checked: ended}
}

// SoakPause returns the time between a member's health checks while it soaks, and else 0.
func SoakPause(member *api.Kustomization) time.Duration {
	length := soakOf(member)
	if length == 0 || member.Status.Soak.HasLasted(member.Spec.Member.Rollout, length) {
		return 0
	}
	const leastChecks = 10
	return min(length/leastChecks, longestSoakPause)
}

// markSoaking finds the clusters that have the rollout, and have yet to soak. A wave that has passed does not soak again for a newcomer.
func markSoaking(f *fleet.Fleet, waves []wave, status fleet.Status) {
	for i, w := range waves {
		if w.Soak == nil || w.Soak.Duration == 0 || status.Rollout.Completed || slices.Contains(status.ProvenWaves, w.Name) {
			continue
		}
		isSkipped := isListed(f, fleet.SkipAnnotation, Approval(status.Rollout, w.Name))
		waves[i].cannotSoak = len(w.entries) == 0 && !isSkipped && len(joined(waves[i+1:]).in(fleet.Pending)) > 0
		for _, e := range w.in(fleet.Healthy, fleet.Unreachable) {
			hasRollout := e.State == fleet.Healthy || e.member.Status.ObservedGeneration == e.member.Generation
			e.soaking = hasRollout && !e.member.Status.Soak.HasLasted(status.Rollout.ID, w.Soak.Duration)
		}
	}
}

func (w wave) soaking() []*entry {
	return slices.DeleteFunc(w.in(fleet.Healthy), func(e *entry) bool { return !e.soaking })
}

// describeSoak returns a clause that says when the soak ends if all stays healthy, or "".
func (w wave) describeSoak() string {
	soaking := w.soaking()
	if len(soaking) == 0 {
		return ""
	}
	var latest time.Time
	for _, e := range soaking {
		soak := e.member.Status.Soak
		if soak == nil || soak.Rollout != e.member.Spec.Member.Rollout {
			return fmt.Sprintf("; the soak of %s starts when %s is healthy at its next check", w.Soak.Duration, e.Name)
		}
		if soak.Since.After(latest) {
			latest = soak.Since.Time
		}
	}
	return fmt.Sprintf("; it soaks for %s, until %s", w.Soak.Duration, latest.Add(w.Soak.Duration).UTC().Format(time.RFC3339))
}
