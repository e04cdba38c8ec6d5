package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestASoakNeedsAnUnbrokenRowOfChecks(t *testing.T) {
	const pass = true
	const fail = false
	type check struct {
		second int
		passed bool
	}
	for name, test := range map[string]struct {
		checks []check
		lasted bool
	}{
		"healthy throughout":        {[]check{{0, pass}, {100, pass}, {200, pass}}, true},
		"not long enough":           {[]check{{0, pass}, {100, pass}, {199, pass}}, false},
		"unhealthy once":            {[]check{{0, pass}, {100, fail}, {110, pass}, {220, pass}}, false},
		"healthy after that":        {[]check{{0, pass}, {100, fail}, {110, pass}, {220, pass}, {310, pass}}, true},
		"unchecked for too long":    {[]check{{0, pass}, {200, pass}}, false},
		"checked rarely once it is": {[]check{{0, pass}, {100, pass}, {200, pass}, {9000, pass}}, true},
	} {
		member := &api.Kustomization{Spec: api.KustomizationSpec{Member: &api.Membership{Rollout: "a"}}}
		member.Annotations = map[string]string{api.SoakAnnotation: "200s"}
		for _, next := range test.checks {
			member.Status.Soak = SoakAfter(member, HealthCheck{Passed: next.passed, Ended: time.Unix(int64(next.second), 0)})
		}
		require.Equal(t, test.lasted, SoakPause(member) == 0, name)
		member.Spec.Member.Rollout = "b"
		require.NotZero(t, SoakPause(member), "%s: another rollout soaks afresh", name)
	}
}

func TestTheNextWaveWaitsForTheSoak(t *testing.T) {
	w := newWorld(t, 3, 1)
	w.fleet.Spec.MaxInFlight = 2
	w.fleet.Spec.Waves[0].Soak = &metav1.Duration{Duration: time.Hour}
	healthyFor := func(length time.Duration, names ...string) {
		for _, name := range names {
			member := w.members[name]
			report(member, metav1.ConditionTrue, "")
			member.Status.ObservedGeneration = member.Generation
			member.Status.Soak = &api.Soak{Rollout: member.Spec.Member.Rollout, Since: metav1.NewMicroTime(time.Unix(0, 0)), Checked: metav1.NewMicroTime(time.Unix(0, 0).Add(length))}
		}
	}
	healthyFor(time.Minute, w.step("a")...)
	require.Equal(t, []string{"0-2"}, w.step("a"), "a cluster that soaks leaves room for the next")
	require.Equal(t, fleet.Soaking, w.fleet.Status.Clusters[0].State)
	healthyFor(time.Hour, "0-0", "0-1")
	healthyFor(time.Minute, "0-2")
	require.Empty(t, w.step("a"))
	require.Contains(t, w.message, "it soaks for 1h0m0s, until 1970-01-01T01:00:00Z")

	report(w.members["0-2"], metav1.ConditionFalse, UnreachableReason)
	require.Empty(t, w.step("a"), "the rollout may be what has silenced the cluster")
	healthyFor(time.Hour, "0-2")
	require.Equal(t, []string{"1-0"}, w.step("a"))
}

func TestAWaveThatMustSoakIsNeverPassedEmpty(t *testing.T) {
	for name, relabelsDuringSoak := range map[string]bool{"empty from the start": false, "emptied during the soak": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1)
			w.fleet.Spec.Waves[0].Soak = &metav1.Duration{Duration: time.Hour}
			if relabelsDuringSoak {
				report(w.members[w.step("a")[0]], metav1.ConditionTrue, "")
				w.step("a")
			}
			w.clusters[0].Labels = w.clusters[1].Labels
			for range 3 {
				require.NotContains(t, w.step("a"), "1-0")
				require.Equal(t, fleet.Halted, w.fleet.Status.Phase)
				if canary := w.members["0-0"]; canary != nil {
					report(canary, metav1.ConditionTrue, "")
				}
			}
			require.Contains(t, w.message, "must soak, and selects no cluster")

			w.fleet.Annotations = map[string]string{fleet.SkipAnnotation: Approval(w.fleet.Status.Rollout, Skippable(w.fleet)[0])}
			w.step("a")
			require.Equal(t, fleet.Progressing, w.fleet.Status.Phase)
		})
	}
}
