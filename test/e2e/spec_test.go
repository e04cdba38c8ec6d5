package e2e

import (
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"sigs.k8s.io/yaml"
)

func TestSubstituteFrom(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "${value}-${token}-${inline}")})
	team.create(configMap("settings", "blue"))
	team.create(kustomization("app", `postBuild:
    substitute: {inline: spec}
    substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: tokens}, {kind: Secret, name: absent, optional: true}]`))
	team.awaitNotReady("app", meta.BuildFailedReason, `substitute from 'Secret/tokens' error: secrets "tokens" not found`)

	team.create("{apiVersion: v1, kind: Secret, metadata: {name: tokens, namespace: NS}, stringData: {token: abc}}")
	team.reconcile("app")
	team.wantConfigMaps("a=blue-abc-spec", "settings=blue")

	team.patch(team.configMap("settings"), "data: {value: green}")
	team.reconcile("app")
	team.wantConfigMaps("a=green-abc-spec", "settings=green")
}

func TestErrorsHoldNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}, "
	for name, test := range map[string]struct{ manifest, message, hidden string }{
		"from a variable": {
			"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  namespace: NS\n  labels:\n    key: ${password}!\n",
			`Invalid value: "***!"`, "open-sesame",
		},
		"from a Secret's own data": {secret + "stringData: {pin: 90817263}}", "stringData.pin", "90817263"},
		"from a SOPS file":         {secret + "stringData: {pin: 'ENC[cipher]'}, sops: {version: 3.9.0}}", "Secret/NS/s is SOPS encrypted", "cipher"},
	} {
		t.Run(name, func(t *testing.T) {
			team := newTeam(t, shared, files{"app/object.yaml": test.manifest})
			team.create("{apiVersion: v1, kind: Secret, metadata: {name: vault, namespace: NS}, stringData: {password: open-sesame}}")
			team.create(kustomization("app", "postBuild: {substituteFrom: [{kind: Secret, name: vault}]}"))
			app := team.awaitNotReady("app", meta.ReconciliationFailedReason, test.message)
			status, err := yaml.Marshal(app.Status)
			must(t, err)
			shown := string(status) + team.run(t, "log", "--data-dir", team.dataDir, app.Status.LastFinishedRun) + strings.Join(team.server.Log(), "\n")
			if strings.Contains(shown, test.hidden) {
				t.Errorf("%q is in the clear:\n%s", test.hidden, shown)
			}
		})
	}
}

func TestForceReplacesAnImmutableObject(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1") + "immutable: true\n"})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(files{"app/a.yaml": configMap("a", "2") + "immutable: true\n"})
	team.patch(team.awaitNotReady("app", meta.ReconciliationFailedReason, "immutable"), "spec: {force: true}")
	team.awaitReady("app")
	team.wantConfigMaps("a=2")
}

func TestPodArrivesWithItsServiceAccount(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: NS}, spec: {serviceAccountName: robot, containers: [{name: c, image: app}]}}"
	team := newTeam(t, shared, files{"app/pod.yaml": pod, "app/robot.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: NS}}"})
	team.create(kustomization("app"))
	team.wantInventory(team.awaitReady("app"), "NS_p__Pod", "NS_robot__ServiceAccount")
}

func TestAnAccountsIdentityNeedsItsGate(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app", "decryption: {provider: sops, serviceAccountName: kms}"))
	team.awaitNotReady("app", meta.FeatureGateDisabledReason, "spec.decryption.serviceAccountName")
	team.wantConfigMaps()

	source := team.source()
	team.patch(source, "spec: {provider: azure, serviceAccountName: reader}")
	team.await(source, func() bool {
		return strings.Contains(condition(source.Status.Conditions, meta.StalledCondition).Message, "ObjectLevelWorkloadIdentity")
	})
}
