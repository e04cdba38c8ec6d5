package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const agent = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: NS}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers:
        - {name: setup, image: setup, args: [--quiet]}
        - name: agent
          image: %s
          livenessProbe: {exec: {command: ["true"]}, periodSeconds: 10}`

const (
	probePatch = `- live: true
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent, namespace: NS}
      spec:
        template:
          spec:
            containers:
              - name: agent
                livenessProbe:
                  periodSeconds: ${period}`
	argumentPatch = `- live: true
    target: {kind: DaemonSet, namespace: NS, name: "ag.*"}
    patch: "- {op: add, path: /spec/template/spec/containers/0/args/-, value: --fast}"`
)

// install applies the agent as its own installer would.
func (e *team) install(image string) *appsv1.DaemonSet {
	e.t.Helper()
	manifest := client.ApplyConfigurationFromUnstructured(e.parse(fmt.Sprintf(agent, image)))
	must(e.t, e.Client.Apply(e.t.Context(), manifest, client.FieldOwner("installer"), client.ForceOwnership))
	return &appsv1.DaemonSet{ObjectMeta: e.named("agent")}
}

func describeAgent(set *appsv1.DaemonSet) string {
	containers := set.Spec.Template.Spec.Containers
	return fmt.Sprint(containers[0].Args, " ", containers[1].Image, " ", containers[1].LivenessProbe.PeriodSeconds)
}

func liveFields(set *appsv1.DaemonSet) string {
	i := slices.IndexFunc(set.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(entry.Manager, "sluice-live/") })
	if i < 0 {
		return ""
	}
	return string(set.ManagedFields[i].FieldsV1.GetRawBytes())
}

func withLivePatches(patches ...string) string {
	return kustomization("app", append([]string{`postBuild: {substitute: {period: "3"}}`, "patches:"}, patches...)...)
}

func TestLivePatchOwnsOnlyItsFields(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	set := team.install("v1")
	team.create(withLivePatches(probePatch, argumentPatch))
	app := team.awaitReady("app")
	require.True(t, team.exists(set))
	require.Equal(t, "[--quiet --fast] v1 3", describeAgent(set))
	require.Empty(t, set.Labels)
	require.JSONEq(t, `{"f:spec":{"f:template":{"f:spec":{"f:containers":{
		"k:{\"name\":\"agent\"}":{"f:livenessProbe":{"f:periodSeconds":{}}},"k:{\"name\":\"setup\"}":{"f:args":{}}}}}}}`, liveFields(set))
	team.wantInventory(app, "NS_a__ConfigMap")
	require.Empty(t, app.Status.Warnings)
	story := team.ask("explain", "--run", app.Status.LastChangingRun, "DaemonSet/agent")
	require.Contains(t, story, "+spec.template.spec.containers[1].livenessProbe.periodSeconds: 3")
	require.NotContains(t, story, "image", "the rest of the object may hold another's secrets")

	version := set.ResourceVersion
	team.reconcile("app")
	require.True(t, team.exists(set))
	require.Equal(t, version, set.ResourceVersion, "a second run appended again, or wrote for nothing")

	team.install("v2")
	team.await(set, func() bool { return describeAgent(set) == "[--quiet --fast] v2 3" })

	team.patch(app, "spec: {patches: null}")
	require.Empty(t, team.awaitReady("app").Status.LivePatched)
	require.True(t, team.exists(set))
	require.Equal(t, "[--quiet] v2 10", describeAgent(set))
	require.Empty(t, liveFields(set))
}

func TestDeletingTakesLivePatchesBack(t *testing.T) {
	team := newTeam(t, shared, files{"app/.gitkeep": ""})
	set := team.install("v1")
	team.create(withLivePatches(probePatch))
	team.remove(team.awaitReady("app"))
	require.True(t, team.exists(set))
	require.Equal(t, "[--quiet] v1 10", describeAgent(set))
}

func TestLivePatchFindsAKindThatCameLater(t *testing.T) {
	team := newTeam(t, shared, files{"app/.gitkeep": ""})
	crd := team.parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: latecomers.NS.example.com}, spec: {
  group: NS.example.com, scope: Namespaced, names: {kind: Latecomer, plural: latecomers},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	team.create(withLivePatches(`- {live: true, target: {kind: Latecomer}, patch: "- {op: add, path: /seen, value: true}"}`))
	require.Empty(t, team.awaitReady("app").Status.LivePatched)
	must(t, team.Client.Create(t.Context(), crd))
	object := team.parse("{apiVersion: NS.example.com/v1, kind: Latecomer, metadata: {name: a, namespace: NS}}")
	for ctx := patience(t); team.Client.Create(ctx, object) != nil; { // discovery offers no watch
		must(t, ctx.Err())
	}
	require.Len(t, team.reconcile("app").Status.LivePatched, 1)
}

func TestLivePatchThatCannotApply(t *testing.T) {
	team := newTeam(t, shared, files{"app/.gitkeep": ""})
	team.create(withLivePatches(argumentPatch))
	require.Contains(t, team.awaitReady("app").Status.Warnings[0].Message, "the cluster holds no such object")

	set := team.install("v1")
	for message, patch := range map[string]string{
		"may not delete or rename DaemonSet/NS/agent":       `{target: {kind: DaemonSet, namespace: NS}, patch: "{kind: _, metadata: {name: _}, $patch: delete}", live: true}`,
		"spec.patches[0]: live patch of DaemonSet/NS/agent": `{target: {kind: DaemonSet, namespace: NS}, patch: "- {op: add, path: /spec/colour, value: red}", live: true}`,
		"needs its metadata.namespace too":                  `{target: null, patch: "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {minReadySeconds: 1}}", live: true}`,
		"needs a target with one kind":                      `{target: {name: agent}, patch: "- {op: remove, path: /spec}", live: true}`,
	} {
		team.patch(team.kustomization("app"), "spec: {patches: ["+patch+"]}")
		team.awaitNotReady("app", meta.ReconciliationFailedReason, message)
	}
	require.True(t, team.exists(set))
	require.EqualValues(t, 1, set.Generation)
}

func TestLivePatchActsAsTheTenant(t *testing.T) {
	team := newTeam(t, shared, files{"app/.gitkeep": ""})
	set := team.install("v1")
	team.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: NS}}")
	team.create(withLivePatches(probePatch, "serviceAccountName: tenant"))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, `"system:serviceaccount:NS:tenant" cannot list resource "daemonsets"`)
	require.True(t, team.exists(set))
	require.EqualValues(t, 1, set.Generation)

	team.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tune, namespace: NS}, rules: [{apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, update]}]}")
	team.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tune, namespace: NS}, roleRef: {kind: Role, name: tune}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NS}]}")
	team.patch(team.kustomization("app"), "spec: {retryInterval: 1s}") // the authorizer learns of the binding a moment later
	app := team.awaitReady("app")
	team.install("v2")
	team.await(set, func() bool { return describeAgent(set) == "[--quiet] v2 3" })

	team.remove(&corev1.ServiceAccount{ObjectMeta: team.named("tenant")})
	team.remove(app)
	team.awaitEventSaying(meta.PruneFailedReason, "live patches are left in place on DaemonSet/NS/agent")
}

func TestEarlierValueOutlastsFailedWrites(t *testing.T) {
	team := newTeam(t, shared, files{"app/.gitkeep": ""})
	set := team.install("v1")
	team.create(withLivePatches(probePatch))
	app := team.awaitReady("app")

	// The policy lets the dry run pass, and refuses the write.
	team.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [UPDATE]}]},
		validations: [{expression: "request.namespace != 'NS' || request.dryRun && !has(object.metadata.labels) || object.spec.template.spec.containers[1].livenessProbe.periodSeconds == 10", message: frozen}]}}`)
	team.create("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NS}, spec: {policyName: NS, validationActions: [Deny]}}")
	must(t, wait.PollUntilContextCancel(patience(t), 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return team.Client.Patch(ctx, set.DeepCopy(), team.mergePatch("metadata: {labels: {probe: policy}}"), client.DryRunAll) != nil, nil
	}))
	for period := 4; period < 10; period++ {
		team.patch(app, fmt.Sprintf(`spec: {postBuild: {substitute: {period: "%d"}}}`, period))
		team.reconcile("app")
		team.awaitNotReady("app", meta.ReconciliationFailedReason, "frozen")
	}
	team.patch(app, "spec: {patches: null}")
	team.awaitReady("app")
	require.True(t, team.exists(set))
	require.Equal(t, "[--quiet] v1 10", describeAgent(set))
}

func TestLostLogLeavesLivePatchesAndWarns(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	set := team.install("v1")
	team.create(withLivePatches(probePatch, argumentPatch))
	team.awaitReady("app")

	// What changes while Sluice is down is repaired when it is back, long before the interval.
	must(t, own.server.Stop(syscall.SIGTERM))
	a := team.configMap("a")
	team.patch(a, "data: {value: hand}")
	own.serve(t, "--data-dir", own.dataDir)
	team.await(a, func() bool { return a.Data["value"] == "1" })

	must(t, own.server.Stop(syscall.SIGTERM))
	own.serve(t, "--data-dir", t.TempDir())
	app := team.reconcile("app")
	team.await(app, func() bool { return len(app.Status.Warnings) > 0 })
	require.Contains(t, app.Status.Warnings[0].Message, "cannot safely run again")
	team.patch(app, "spec: {patches: null}")
	app = team.awaitReady("app")
	require.Equal(t, "live-values-lost", app.Status.Warnings[0].Code)
	require.Contains(t, app.Status.Warnings[0].Message, "the patched fields stay as they are")
	require.True(t, team.exists(set))
	require.Equal(t, "[--quiet --fast] v1 3", describeAgent(set))
}

func TestDriftIsUndoneAndRecorded(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/a.yaml": configMap("a", "git"), "app/ignored.yaml": configMap("ignored", "git"),
		"app/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}, stringData: {pin: git}}",
	})
	team.create(kustomization("app", "ignore: [{paths: [/data/value], target: {name: ignored}}]"))
	team.awaitReady("app")
	edit := func(object client.Object, patch string) {
		must(t, team.Client.Patch(t.Context(), object, team.mergePatch(patch), client.FieldOwner("night-shift")))
	}

	a := team.configMap("a")
	edit(team.configMap("ignored"), "data: {value: hand}")
	edit(a, "data: {extra: hand}")
	edit(a, "data: {value: hand}")
	team.await(a, func() bool { return a.Data["value"] == "git" })
	require.Equal(t, "hand", a.Data["extra"])
	app := team.awaitReady("app")
	require.Contains(t, team.run(t, "log", "--data-dir", team.dataDir, app.Status.AdmittedRun), team.expand("Drift: ConfigMap/NS/a was changed by night-shift: data.value\n"))
	team.wantConfigMaps("a=git", "ignored=hand")

	secret := &corev1.Secret{ObjectMeta: team.named("s")}
	edit(secret, "data: {pin: null}")
	team.await(secret, func() bool { return string(secret.Data["pin"]) == "git" })

	must(t, team.Client.Update(t.Context(), team.parse(configMap("a", "replaced"))))
	team.await(a, func() bool { return a.Data["value"] == "git" })

	deleted := a.UID
	must(t, team.Client.Delete(t.Context(), a))
	team.await(a, func() bool { return a.UID != deleted })
}

func TestFightBacksOffAndIsReported(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "git")})
	team.create(kustomization("app"))
	app, a := team.awaitReady("app"), team.configMap("a")
	for range 4 {
		must(t, team.Client.Patch(t.Context(), a, team.mergePatch("data: {value: rival}"), client.FieldOwner("rival-operator")))
		team.await(a, func() bool { return a.Data["value"] == "git" })
	}
	team.await(app, func() bool { return len(app.Status.Warnings) > 0 })
	require.Equal(t, "drift-fight", app.Status.Warnings[0].Code)
	team.awaitEventSaying("DriftFight", "ConfigMap/NS/a was changed by rival-operator: data.value")
}

func TestChangedVariableStartsARun(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "${value}-${token}")})
	team.create(configMap("settings", "blue"))
	team.create(kustomization("app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: tokens}]}"))
	team.awaitNotReady("app", meta.BuildFailedReason, "tokens")
	a := team.configMap("a")
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: tokens, namespace: NS}, stringData: {token: abc}}")
	team.await(a, func() bool { return a.Data["value"] == "blue-abc" })
	team.patch(team.configMap("settings"), "data: {value: green}")
	team.await(a, func() bool { return a.Data["value"] == "green-abc" })
}
