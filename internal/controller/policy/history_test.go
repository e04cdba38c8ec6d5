package policy_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
)

// world plays a Kustomization's controller and cluster around the two decisions. Its oracle uses neither.
type world struct {
	*testing.T
	set policy.Set
	now time.Time

	inGit, inCluster string
	status           api.ChangeStatus
	// atGate is the render of the newest run, while that waits.
	atGate string
	// rendered is the render of the newest run.
	rendered string
	// isApproved says that a person has approved what was rendered last.
	isApproved bool
}

// isOpen is the test's windows, written by hand.
func (w *world) isOpen() bool {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(w, err)
	local := w.now.In(paris)
	isWeekend := local.Weekday() == time.Saturday || local.Weekday() == time.Sunday
	isFrozen := local.Month() == time.April && local.Day() <= 3
	return !isWeekend && !isFrozen && local.Hour() >= 9 && local.Hour() < 17
}

// reconcile takes one step.
func (w *world) reconcile() {
	seen := decision.Observation{
		State:  decision.State{HasPolicy: true, Run: decision.Run{Owned: true, Applied: w.atGate == ""}},
		Inputs: &decision.Inputs{}, Policy: &decision.Policy{}, Dependencies: &decision.Dependencies{}, Admission: &decision.Admission{},
		Pruning: &decision.Followup{}, Drift: &decision.Followup{}, Schedule: &decision.Followup{}, Repair: &decision.Repair{}, Repairing: new(false),
	}
	if w.inGit != w.rendered {
		seen.Inputs.Change = decision.SourceChanged
	}
	if w.inCluster != w.status.AppliedDigest {
		seen.Drift.Trigger = decision.Drift
		seen.Repair.Drift.Trigger = decision.Drift
	}
	if w.atGate != "" {
		seen.Run.Phase = decision.AtGate
	}
	var change *api.PendingChange
	if w.atGate != "" && w.atGate != w.status.AppliedDigest {
		change = w.set.Decide(policy.Render{Digest: w.atGate}, w.status.Change, w.now)
		seen.Policy.Holds = change.IsHeld()
	}
	next := decision.Decide(seen)
	switch next.Action {
	case decision.Start:
		w.rendered = w.inGit
		w.atGate = w.inGit
	case decision.AwaitPolicy:
		w.isApproved = w.isApproved && w.status.Change != nil && w.status.Change.Digest == w.atGate
		w.status.Change = change
	case decision.Admit:
		if w.atGate != w.status.AppliedDigest {
			require.True(w, w.isApproved && w.status.Change.Digest == w.atGate, "%s was not approved", w.atGate)
			require.True(w, w.isOpen(), "no window is open at %s", w.now)
		}
		w.inCluster = w.atGate
		w.status = api.ChangeStatus{AppliedDigest: w.atGate}
		w.atGate = ""
		w.isApproved = false
	}
	if next.Repair != "" {
		w.inCluster = w.status.AppliedDigest
	}
}

func (w *world) approve() {
	if change := w.status.Change; change.IsHeld() {
		w.set[0].Policy.Status.Approvals = []changepolicy.Approval{{Digest: change.Digest, Since: change.Since}}
		w.isApproved = true
	}
}

func (w *world) settle() {
	for range 4 {
		w.reconcile()
	}
}

func TestOnlyWhatIsApprovedLandsAndOnlyInItsWindow(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := &world{T: t, now: at(t, "2026-03-23 00:00"), inGit: "0", rendered: "0", inCluster: "0", status: api.ChangeStatus{AppliedDigest: "0"}}
		w.set = setOf(t, "needsApproval: true, "+windows(repeating("allow", "0 9 * * 1-5", "8h", "Europe/Paris")),
			"windows: [{type: deny, from: '2026-04-01', until: '2026-04-03', timeZone: Europe/Paris}]")
		for range 200 {
			w.now = w.now.Add(time.Millisecond)
			switch random.IntN(9) {
			case 0:
				w.inGit = fmt.Sprint(random.IntN(3))
			case 1:
				w.approve()
			case 2:
				w.status.Change = afterRestart(t, w.status.Change)
			case 3:
				w.inCluster = "drifted"
			case 4:
				w.now = w.now.Add(time.Duration(random.IntN(24*60)) * time.Minute)
			default:
				w.reconcile()
			}
		}
		w.inCluster = "drifted"
		w.settle()
		require.Equal(t, w.status.AppliedDigest, w.inCluster, "seed %d: drift is repaired, whatever is held", seed)

		w.approve()
		w.settle()
		if change := w.status.Change; change != nil {
			w.now = change.Until.Add(-time.Second)
			require.False(t, w.isOpen(), "seed %d", seed)
			w.now = change.Until.Time
			w.settle()
		}
		require.Equal(t, w.inGit, w.inCluster, "seed %d: what is approved lands in the end", seed)
	}
}
