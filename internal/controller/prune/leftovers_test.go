package prune_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
)

func stuck(names ...string) prune.Moves { return prune.Moves{Peers: prune.Stuck, WaitsFor: names} }

// afterUpgrade saves a plan, and returns the request that judges its leftovers again.
func afterUpgrade(request prune.ReleaseRequest) prune.ReleaseRequest {
	plan := prune.PlanRelease(request)
	self := request.Self.DeepCopy()
	self.Status.Leftovers = plan.Leftovers
	self.Status.Deletions = plan.Deletions
	return prune.ReleaseRequest{Self: self, Policy: request.Policy, Run: prune.Run{ID: "2", Applied: true}}
}

func TestAHoldStopsAnUpgradeUnlessAnotherReleaseMayNeedIt(t *testing.T) {
	request := upgradeTo("a b pvc", "a")
	request.Moves = stuck("ns/raw")
	plan := prune.PlanRelease(request)
	require.Equal(t, idsOf("pvc"), plan.Held)
	require.Equal(t, idsOf("b"), plan.Leftovers)

	request.Moves = stuck("HelmRelease/ns/later")
	plan = prune.PlanRelease(request)
	require.Empty(t, plan.Held)
	require.ElementsMatch(t, idsOf("b pvc"), plan.Leftovers)
	require.Equal(t, []string{"pvc"}, namesIn(plan.Deletions, api.DeletionHeld))
	require.Empty(t, plan.Delete)
}

func TestARollbackLeavesNothingForOthers(t *testing.T) {
	request := upgradeTo("a b c", "a b")
	request.Run.Rollback = true
	request.Created = map[string]bool{"ConfigMap/ns/c": true}
	request.Moves = stuck("ns/raw")
	require.Equal(t, prune.ReleasePlan{}, prune.PlanRelease(request))
}

func TestTheFateOfLeftovers(t *testing.T) {
	for name, test := range map[string]struct {
		moves    prune.Moves
		approves bool
		// states are those of b and pvc.
		states  [2]api.DeletionState
		deleted string
	}{
		"nobody takes them":   {states: [2]api.DeletionState{api.DeletionDue, api.DeletionHeld}, deleted: "b"},
		"the peer is stuck":   {moves: stuck("ns/raw"), states: [2]api.DeletionState{api.DeletionUndecided, api.DeletionHeld}},
		"the peer is working": {moves: prune.Moves{Peers: prune.Applying}, states: [2]api.DeletionState{api.DeletionWaiting, api.DeletionHeld}},
		"a person approves":   {moves: stuck("ns/raw"), approves: true, states: [2]api.DeletionState{api.DeletionDue, api.DeletionDue}, deleted: "b pvc"},
		"the peer renders them": {
			moves:  prune.Moves{ToRelease: map[string]string{idsOf("b")[0]: "ns/later"}, ToKustomization: map[string]string{idsOf("pvc")[0]: "ns/raw"}},
			states: [2]api.DeletionState{api.DeletionMoving, api.DeletionMoving},
		},
	} {
		t.Run(name, func(t *testing.T) {
			request := upgradeTo("a b pvc", "a")
			request.Moves = stuck("HelmRelease/ns/later")
			request = afterUpgrade(request)
			request.Moves = test.moves
			if test.approves {
				request.Self.Annotations = map[string]string{api.ApproveAnnotation: request.Self.Status.Deletions.Approval}
			}
			plan := prune.PlanRelease(request)
			require.Contains(t, namesIn(plan.Deletions, test.states[0]), "b")
			require.Contains(t, namesIn(plan.Deletions, test.states[1]), "pvc")
			require.ElementsMatch(t, idsOf(test.deleted), plan.Delete)
			require.Empty(t, plan.Held, "no upgrade waits for a leftover")
		})
	}
}

func TestLeftoversOfAnEmptiedReleaseStayHeld(t *testing.T) {
	request := upgradeTo("a b", "")
	request.Moves = stuck("HelmRelease/ns/later")
	plan := prune.PlanRelease(afterUpgrade(request))
	require.Equal(t, []string{"a", "b"}, namesIn(plan.Deletions, api.DeletionHeld))
}

func TestALeftoverThatIsRenderedAgainIsNotDeletedOrForgotten(t *testing.T) {
	request := upgradeTo("a", "a b")
	request.Self.Status.Leftovers = idsOf("b")
	require.Equal(t, prune.ReleasePlan{Leftovers: idsOf("b")}, prune.PlanRelease(request))
}

func TestWhatAFailedRevisionCreatedHoldsNoUpgrade(t *testing.T) {
	request := upgradeTo("a", "a again")
	request.Forecast.Stranded = idsOf("b pvc again")
	plan := prune.PlanRelease(request)
	require.Empty(t, plan.Held)
	require.Equal(t, idsOf("b"), plan.Delete)
	require.Equal(t, []string{"pvc"}, namesIn(plan.Deletions, api.DeletionHeld))
}

func TestWhatAFailedRevisionTookOverIsHeld(t *testing.T) {
	request := upgradeTo("a", "a")
	request.Forecast.TakenOver = idsOf("b")
	request.Self.Status.Leftovers = idsOf("spared")
	plan := prune.PlanRelease(request)
	require.Empty(t, plan.Delete)
	require.Equal(t, []string{"b", "spared"}, namesIn(plan.Deletions, api.DeletionHeld))
}

func TestAHoldNamesWhoMayYetTakeTheObject(t *testing.T) {
	request := upgradeTo("a pvc", "a")
	request.Moves = stuck("HelmRelease/ns/later")
	require.Contains(t, prune.PlanRelease(request).Deletions.Groups[0].Reason, "it may have moved to HelmRelease/ns/later")
	require.Equal(t, "it would delete a PersistentVolumeClaim", prune.PlanRelease(afterUpgrade(request)).Deletions.Groups[0].Reason)
}

func TestAnUninstallLeavesTheLeftoversThatAreOpen(t *testing.T) {
	request := upgradeTo("a undecided pvc1", "a")
	request.Moves = stuck("HelmRelease/ns/later")
	request = afterUpgrade(request)
	request.Self.Status.Leftovers = append(request.Self.Status.Leftovers, idsOf("dropped pvc2")...) // by an upgrade that failed
	require.Empty(t, prune.PlanUninstall(request).Delete)

	request.Self.Annotations = map[string]string{api.ApproveAnnotation: "ConfigMap/ns/undecided"}
	request.Moves = stuck("ns/raw")
	request.Self.Status.Deletions = prune.PlanRelease(request).Deletions
	require.Equal(t, idsOf("undecided"), prune.PlanUninstall(request).Delete)
}

func TestTheRemovalOfAHelmReleaseWaitsForItsLeftovers(t *testing.T) {
	first := threeFolders()
	first.add("a", "hr.web")
	c := newCluster(defaultPolicy(), first)
	require.True(t, c.settle())
	c.editRelease = func(release *api.HelmRelease) { release.Status.Leftovers = idsOf("pvc") }
	c.commit(func(r revision) { r.remove("hr.web") })
	require.True(t, c.settle())
	require.Equal(t, states{"hr.web": api.DeletionHeld}, c.states())

	c.editRelease = nil
	require.True(t, c.settle())
	require.Contains(t, c.deleted, "hr.web")
}

func TestAnApprovalCodeConfirmsNoGuessWithoutTheSalt(t *testing.T) {
	request := upgradeTo("a pvc", "a")
	unsalted := prune.PlanRelease(request).Deletions
	request.Run.Salt = "first"
	salted := prune.PlanRelease(request).Deletions
	require.NotEqual(t, unsalted.Approval, salted.Approval)

	request.Run.Salt = "second"
	for _, saved := range []*api.Deletions{salted, unsalted} {
		request.Self.Status.Deletions = saved
		require.Equal(t, saved.Approval, prune.PlanRelease(request).Deletions.Approval, "a code that was shown stays valid")
	}
}
