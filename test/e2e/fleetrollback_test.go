package e2e

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestAFleetsRollbackHoldsUntilItsRenderChanges(t *testing.T) {
	const variables = "{apiVersion: v1, kind: Secret, metadata: {name: vars, namespace: NS}, stringData: {value: alue}}"
	team := newTeam(t, shared, perCluster("good-v${value}"))
	team.create(variables)
	team.twoWaves("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")
	healthy := []string{"canary=Healthy", "eu=Healthy"}
	team.push(perCluster("oops-v${value}"))
	team.awaitCanary()
	id := team.approveFleet(healthy...).Status.Rollout.ID
	team.run(t, "fleet", "rollback", team.expand("NS/shop"))
	f := team.awaitFleet(fleet.RolledBack, healthy...)
	awaitFailure := func(cause string) {
		team.await(f, func() bool {
			_, failure, _ := strings.Cut(condition(f.Status.Conditions, meta.ReadyCondition).Message, "does not render: ")
			return strings.Contains(failure, cause) && (failure == "") == (cause == "")
		})
	}
	wantHeld := func() {
		require.Equal(t, id, team.awaitFleet(fleet.RolledBack, healthy...).Status.Rollout.ID)
		team.wantConfigMaps("canary=good-value", "eu=good-value")
	}

	t.Log("a commit does not render, and is undone")
	team.push(files{"app/typo.yaml": "foo: ["})
	awaitFailure("invalid YAML")
	team.push(nil, "app/typo.yaml")
	wantHeld()

	t.Log("the template changes, and gets an override for a cluster that has yet to join")
	team.patch(f, "spec: {template: {spec: {interval: 5m}}}")
	wantHeld()
	team.patch(f, "spec: {overrides: [{clusters: [us], variables: {cluster: us}}, {clusters: [canary], variables: {cluster: canary}}, {clusters: [eu], variables: {cluster: eu}}]}")
	wantHeld()

	t.Log("the variables go, and return")
	team.remove(&corev1.Secret{ObjectMeta: team.named("vars")})
	awaitFailure("not found")
	team.create(strings.Replace(variables, "value: alue", "value: alue, unused: anything", 1))
	awaitFailure("")
	wantHeld()

	t.Log("a change of the template that changes the objects ends it")
	team.patch(f, "spec: {template: {spec: {nameSuffix: -new}}}")
	require.NotEqual(t, id, team.awaitCanary().Status.Rollout.ID)
}

func TestTheFixOfARejectedTemplateEndsAFleetsRollback(t *testing.T) {
	team := newTeam(t, shared, perCluster("1"))
	f := team.twoWaves("wait: true")
	team.patch(f, `spec: {template: {spec: {healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: "false", failed: "true"}]}}}`)
	team.awaitFleet(fleet.Halted, "canary=Failed", "eu=Pending")
	require.Contains(t, team.run(t, "fleet", "rollback", team.expand("NS/shop")), "rolls back to the earlier template and overrides at "+team.revision)
	team.awaitFleet(fleet.RolledBack, "canary=Healthy", "eu=Pending")
	team.patch(f, "spec: {template: {spec: {healthCheckExprs: null, timeout: 9m}}}")
	team.awaitCanary()
}
