package e2e

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api/changepolicy"
)

func (e *team) awaitPolicySaying(name, reason, text string) *changepolicy.ChangePolicy {
	e.t.Helper()
	object := e.policy(name)
	e.await(object, func() bool {
		ready := condition(object.Status.Conditions, meta.ReadyCondition)
		return ready.ObservedGeneration == object.Generation && ready.Reason == reason && strings.Contains(ready.Message, text)
	})
	return object
}

func TestATypoInASelectorFailsAndReleasesNothing(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "policies/review.yaml": changePolicy("review", ofProduction, "rollbackOnFailure: false")})

	t.Log("a policy that comes before its objects fails, and keeps nobody from creating them")
	team.create(kustomization("policies", "wait: true"))
	team.awaitPolicySaying("review", changepolicy.SelectorMistakeReason, "selects no Kustomization")
	team.awaitReady("policies")
	team.create(inProduction(kustomization("app")))
	app := team.awaitReady("app")
	team.suspend("policies", true)
	team.editPolicy("review", "needsApproval: true")
	team.awaitPolicySaying("review", meta.SucceededReason, "It selects 1 object")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitHeldCommit("app")

	t.Log("an edit to a typo releases neither the held change nor the next")
	team.editPolicy("review", "selector: {matchLabels: {env: prodution}}")
	team.awaitPolicySaying("review", changepolicy.SelectorMistakeReason, "the nearest is env=production. The policy still covers 1 object")
	team.awaitHeldCommit("app", "its earlier selector stays in force")
	printed, fails := team.status()
	require.True(t, fails)
	require.Contains(t, printed, "policy: ChangePolicy/NS/review\n  failing  spec.selector selects no")
	team.approveChange("NS/app")
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "3")})
	team.awaitHeldCommit("app")

	t.Log("the status counts an object that is held by the labels that it had")
	team.editPolicy("review", ofProduction)
	team.await(app, func() bool { return !strings.Contains(app.Status.Change.Why(), "earlier selector") })
	team.patch(app, "metadata: {labels: null}")
	status := team.awaitPolicySaying("review", meta.SucceededReason, "It selects 1 object, 1 by earlier labels").Status
	require.Contains(t, status.Warnings[0], "/app has lost the labels")

	t.Log("an edit that leaves the selector alone releases nothing")
	team.editPolicy("review", frozen)
	team.awaitPolicySaying("review", meta.SucceededReason, "1 by earlier labels")
	team.awaitHeldCommit("app", "it denies changes")
	require.Equal(t, "2", team.valueOf("a"))

	t.Log("a selector that works releases the others")
	team.patch(team.kustomization("policies"), "metadata: {labels: {env: qa}}")
	team.editPolicy("review", "selector: {matchLabels: {env: qa}}")
	team.awaitReady("app")
	require.Equal(t, "3", team.valueOf("a"))
}
