package decision_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/controller/decision"
)

func TestRepairs(t *testing.T) {
	type edit = func(*decision.Observation)
	var (
		failed    = func(o *decision.Observation) { o.Run = decision.Run{Owned: true, Failed: true} }
		inApply   = func(o *decision.Observation) { o.Run.PassedGate = true }
		gate      = func(o *decision.Observation) { o.Run = decision.Run{Owned: true, Phase: decision.AtGate} }
		noSource  = func(o *decision.Observation) { o.Inputs.NotReady = decision.NotReady("ArtifactFailed", "source") }
		forbidden = func(o *decision.Observation) { o.Inputs.ForbidsRepair = true }
		waits     = func(o *decision.Observation) {
			o.Dependencies.NotReady = decision.NotReady("DependencyNotReady", "infra")
		}
		held       = func(o *decision.Observation) { o.Admission.Held = true }
		rollback   = func(o *decision.Observation) { o.Inputs.Rollback = true }
		suspended  = func(o *decision.Observation) { o.Suspended = true }
		remote     = func(o *decision.Observation) { o.Remote = true }
		silent     = func(o *decision.Observation) { o.Cluster.Answers = false }
		missedTurn = func(o *decision.Observation) { o.Cluster.MissedTurn = true }
		changed    = func(o *decision.Observation) { o.Inputs.Change = decision.SourceChanged }
		drifted    = func(o *decision.Observation) { o.Repair.Drift.Trigger = decision.Drift }
		interval   = func(o *decision.Observation) { o.Repair.Interval.Trigger = decision.Interval }
		retry      = func(o *decision.Observation) { o.Repair.Retry.Trigger = decision.Retry }
		repairing  = func(o *decision.Observation) { o.Repairing = new(true) }
		deleted    = func(o *decision.Observation) {
			o.Deleting = true
			o.NeedsCleanup = true
		}
	)
	for name, test := range map[string]struct {
		given  []edit
		action decision.Action
		repair decision.Trigger
	}{
		"repairs while a render fails":                   {[]edit{failed, drifted}, decision.Idle, decision.Drift},
		"repairs while an input is missing":              {[]edit{noSource, drifted}, decision.Block, decision.Drift},
		"repairs while a render waits for a dependency":  {[]edit{gate, waits, drifted}, decision.Block, decision.Drift},
		"repairs while an upgrade is held":               {[]edit{gate, held, drifted}, decision.AwaitApproval, decision.Drift},
		"repairs a member that has missed its turn":      {[]edit{gate, remote, missedTurn, drifted}, decision.AwaitCluster, decision.Drift},
		"repairs everything at the interval":             {[]edit{failed, drifted, interval}, decision.Idle, decision.Interval},
		"but not while a dependency is not ready":        {[]edit{gate, waits, interval}, decision.Block, ""},
		"retries a repair in spite of a dependency":      {[]edit{gate, waits, retry}, decision.Block, decision.Retry},
		"renders new inputs first":                       {[]edit{failed, changed, drifted}, decision.Start, ""},
		"repairs nothing after a failed apply":           {[]edit{failed, inApply, drifted}, decision.Idle, ""},
		"repairs nothing while suspended":                {[]edit{failed, suspended, drifted}, decision.Suspend, ""},
		"repairs nothing of a deleted object":            {[]edit{gate, deleted, held, drifted}, decision.AwaitApproval, ""},
		"repairs nothing that a held rollback rejects":   {[]edit{gate, rollback, held, drifted}, decision.AwaitApproval, ""},
		"repairs nothing that the spec forbids":          {[]edit{noSource, forbidden, drifted}, decision.Block, ""},
		"repairs nothing in a cluster that is silent":    {[]edit{failed, remote, silent, interval}, decision.Idle, ""},
		"admits no render while a repair may be writing": {[]edit{gate, repairing}, decision.Wait, ""},
	} {
		t.Run(name, func(t *testing.T) {
			seen := known()
			for _, given := range test.given {
				given(&seen)
			}
			next, _ := decideLazily(t, seen)
			require.Equal(t, test.action, next.Action)
			require.Equal(t, test.repair, next.Repair)
		})
	}
}

func TestBackoffGrowsToAMinute(t *testing.T) {
	require.Equal(t, time.Second, decision.Backoff(0))
	require.Equal(t, 2250*time.Millisecond, decision.Backoff(2))
	require.Equal(t, time.Minute, decision.Backoff(decision.MaxRetries))
	require.Equal(t, time.Minute, decision.Backoff(1<<20))
}
