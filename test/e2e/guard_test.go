package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NS},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`

// awaitHeld waits until the last commit is applied, and checks what is held.
func (e *team) awaitHeld(name string, want ...string) *api.Kustomization {
	e.t.Helper()
	object := e.awaitReady(name)
	var held []string
	for _, group := range object.Status.Deletions.In(api.DeletionHeld, api.DeletionUndecided) {
		for _, name := range slices.Concat(group.Objects, group.Takes) {
			held = append(held, strings.ReplaceAll(name, e.namespace, "NS"))
		}
	}
	require.ElementsMatch(e.t, want, held)
	require.Equal(e.t, len(want) > 0, isTrue(object.Status.Conditions, api.DeletionsHeldCondition))
	return object
}

// awaitPruned waits until nothing is left to delete or hand over.
func (e *team) awaitPruned(name string) *api.Kustomization {
	e.t.Helper()
	object := e.awaitReady(name)
	e.await(object, func() bool {
		return object.Status.Deletions == nil && isTrue(object.Status.Conditions, meta.ReadyCondition)
	})
	return object
}

func (e *team) approve(name string) *api.Kustomization {
	e.t.Helper()
	e.awaitReady(name)
	e.run(e.t, "approve", e.namespace+"/"+name)
	return e.awaitPruned(name)
}

func TestAPatchThatDeletesEverythingIsHeld(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app", "wait: true"))
	team.awaitReady("app")

	team.push(files{"app/kustomization.yaml": `resources: [a.yaml, b.yaml]
patches:
  - target: {}
    patch: '{$patch: delete, apiVersion: v1, kind: ConfigMap, metadata: {name: b}}'
`})
	app := team.awaitHeld("app", "ConfigMap/NS/a", "ConfigMap/NS/b")
	group, code := app.Status.Deletions.Groups[0], app.Status.Deletions.Approval
	require.Equal(t, "the patch patches[0] (app/kustomization.yaml:3), in revision "+team.revision, group.Cause)
	require.Equal(t, "it would delete all of the inventory", group.Reason)
	require.Equal(t, 2, app.Status.Deletions.OutOf)
	require.Contains(t, condition(app.Status.Conditions, api.DeletionsHeldCondition).Message, team.expand("sluice approve NS/app --code ")+code)
	team.wantInventory(app, "NS_a__ConfigMap", "NS_b__ConfigMap")

	t.Log("later commits are applied, and do not make the held set look small")
	team.push(files{"app/c.yaml": configMap("c", "1")}, "app/kustomization.yaml", "app/a.yaml", "app/b.yaml")
	require.Equal(t, code, team.awaitHeld("app", "ConfigMap/NS/a", "ConfigMap/NS/b").Status.Deletions.Approval)
	team.wantConfigMaps("a=1", "b=1", "c=1")

	t.Log("nor does the loss of the status")
	team.patchStatus(app, "status: null")
	require.Equal(t, code, team.awaitHeld("app", "ConfigMap/NS/a", "ConfigMap/NS/b").Status.Deletions.Approval)

	t.Log("an approval is for one set")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitHeld("app", "ConfigMap/NS/b")
	team.wantExit(t, 1, "is not the code of what", "approve", team.expand("NS/app"), "--code", code)
	team.patch(app, fmt.Sprintf("metadata: {annotations: {%s: %q}}", api.ApproveAnnotation, code))
	app = team.reconcile("app")
	require.Contains(t, team.run(t, "approve", team.expand("NS/app"), "--dry-run"), team.expand("  ConfigMap/NS/b\n"))
	team.wantConfigMaps("a=2", "b=1", "c=1")

	team.run(t, "approve", "--data-dir", team.dataDir, app.Status.LastFinishedRun)
	team.wantInventory(team.awaitPruned("app"), "NS_a__ConfigMap", "NS_c__ConfigMap")
	team.wantConfigMaps("a=2", "c=1")
	team.wantExit(t, 1, "holds no deletions", "approve", team.expand("NS/app"))
}

func TestTheGuardHoldsALargeShare(t *testing.T) {
	content := files{}
	var names, held []string
	for i := range 12 {
		name := fmt.Sprintf("c%02d", i)
		content["app/"+name+".yaml"], names, held = configMap(name, "1"), append(names, "app/"+name+".yaml"), append(held, "ConfigMap/NS/"+name)
	}
	team := newTeam(t, shared, content)
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(nil, names[10:]...)
	require.Len(t, team.awaitHeld("app").Status.Inventory.Entries, 10)
	team.push(nil, names[:6]...)
	app := team.awaitHeld("app", held[:6]...)
	require.Equal(t, "revision "+team.revision, app.Status.Deletions.Groups[0].Cause)
}

func TestApprovingFromGit(t *testing.T) {
	approving := func(value string) files {
		return files{"root/app.yaml": strings.Replace(kustomization("app"), "namespace: NS", fmt.Sprintf("namespace: NS, annotations: {%s: %q}", api.ApproveAnnotation, value), 1)}
	}
	team := newTeam(t, shared, files{
		"root/app.yaml": kustomization("app"), "app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"),
		"app/claim.yaml": claim, "app/crd.yaml": widgets("Namespaced", "v1"),
	})
	team.create(kustomization("root"))
	team.awaitReady("app")

	team.push(nil, "app/b.yaml", "app/claim.yaml", "app/crd.yaml")
	team.awaitHeld("app", "PersistentVolumeClaim/NS/data", "CustomResourceDefinition/widgets.NS.example.com")
	team.wantConfigMaps("a=1")

	team.push(approving("Namespace/other, PersistentVolumeClaim/NS/data"))
	app := team.kustomization("app")
	team.await(app, func() bool { return len(app.Status.Inventory.Entries) == 2 })
	app = team.awaitHeld("app", "CustomResourceDefinition/widgets.NS.example.com")
	require.False(t, team.exists(team.parse(claim)))

	team.push(approving(app.Status.Deletions.Approval))
	team.wantInventory(team.awaitPruned("app"), "NS_a__ConfigMap")
}

func TestPruningAChildCountsAllThatItManages(t *testing.T) {
	team := newTeam(t, shared, files{
		"root/a.yaml": configMap("a", "1"), "root/mid.yaml": kustomization("mid"), "root/loose.yaml": kustomization("loose", "deletionPolicy: Orphan"),
		"mid/leaf.yaml": kustomization("leaf"), "leaf/b.yaml": configMap("b", "1"), "loose/c.yaml": configMap("c", "1"),
	})
	team.create(kustomization("root"))
	team.awaitReady("leaf")
	team.awaitReady("loose")

	team.push(nil, "root/mid.yaml", "root/loose.yaml")
	team.awaitHeld("root", "Kustomization/NS/mid", "Kustomization/NS/leaf", "ConfigMap/NS/b")
	must(t, team.AwaitGone(t.Context(), team.kustomization("loose")))
	team.wantConfigMaps("a=1", "b=1", "c=1")

	team.approve("root")
	must(t, team.AwaitGone(t.Context(), team.configMap("b")))
}

func TestTheGuardLetsOrdinaryChangesPass(t *testing.T) {
	generating := func(value string) files {
		return files{"app/kustomization.yaml": "{namespace: NS, configMapGenerator: [{name: a, literals: [value=" + value + "]}]}"}
	}
	team := newTeam(t, shared, generating("1"))
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(generating("2"))
	require.Len(t, team.awaitHeld("app").Status.Inventory.Entries, 1)

	t.Log("what a prune would skip anyway is not held")
	team.push(files{"app/kustomization.yaml": "{resources: [a.yaml, claim.yaml]}", "app/a.yaml": configMap("a", "1"), "app/claim.yaml": claim})
	team.awaitReady("app")
	team.patch(team.parse(claim), "metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}")
	team.push(nil, "app/kustomization.yaml", "app/claim.yaml")
	team.wantInventory(team.awaitHeld("app"), "NS_a__ConfigMap")
	require.True(t, team.exists(team.parse(claim)))
}

func TestTheGuardCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.wantExit(t, 2, "--delete-guard-share must be from 0 to 100", "serve", "--delete-guard-share", "101")
	own.serve(t, "--data-dir", own.dataDir, "--delete-guard=false")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(files{"app/kustomization.yaml": "resources: []"})
	team.wantInventory(team.awaitHeld("app"))
	team.wantConfigMaps()
}

func TestADeleteThatAdmissionRefusesStaysInTheInventory(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/claim.yaml": claim})
	team.create(kustomization("app"))
	team.awaitReady("app")
	const binding = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NS},
  spec: {policyName: NS, validationActions: [Deny]}}`
	team.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [persistentvolumeclaims]}]},
  validations: [{expression: "request.namespace != 'NS'", message: keep the data}]}}`)
	team.create(binding)
	// The API server tells no one when it has loaded a policy.
	awaitAdmission := func(refused bool) {
		must(t, wait.PollUntilContextCancel(patience(t), 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return strings.Contains(fmt.Sprint(team.Client.Delete(ctx, team.parse(claim), client.DryRunAll)), "keep the data") == refused, nil
		}))
	}
	awaitAdmission(true)

	team.push(nil, "app/claim.yaml")
	team.awaitHeld("app", "PersistentVolumeClaim/NS/data")
	team.run(t, "approve", team.expand("NS/app"))
	team.wantInventory(team.awaitNotReady("app", meta.PruneFailedReason, "keep the data"), "NS_a__ConfigMap", "NS_data__PersistentVolumeClaim")

	team.remove(team.parse(binding))
	awaitAdmission(false)
	team.wantInventory(team.reconcile("app"), "NS_a__ConfigMap") // with no second approval
}

func TestAHoldThatIsJudgedAgainDoesNotDrawInTheNextCommit(t *testing.T) {
	many := func(prefix string, count int) (text string) {
		for i := range count {
			text += "---\n" + configMap(fmt.Sprint(prefix, i), "1")
		}
		return text
	}
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1") + many("kept-", 3), "app/first.yaml": many("first-", 4), "app/second.yaml": many("second-", 3)})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.push(files{"app/refused.yaml": configMap("Invalid", "1") + many("never-", 10)})
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "Invalid")

	write := team.proxy.hold(http.MethodPatch, team.configMapPath("a"))
	team.push(files{"app/a.yaml": configMap("a", "2") + many("kept-", 3)}, "app/refused.yaml", "app/first.yaml")
	write.await(t)
	team.push(nil, "app/second.yaml")
	team.awaitArtifact()
	write.release()
	team.awaitPruned("app")
	team.wantConfigMaps("a=2", "kept-0=1", "kept-1=1", "kept-2=1")
}

func TestWhatAFailedApplyNeverCreatedDoesNotCount(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "app/c.yaml": configMap("c", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	refused := configMap("Invalid", "1")
	for i := range 10 {
		refused += "---\n" + configMap(fmt.Sprint("never-", i), "1")
	}
	fail := func() {
		team.push(files{"app/refused.yaml": refused})
		team.awaitNotReady("app", meta.ReconciliationFailedReason, "Invalid")
	}
	fail()
	team.push(nil, "app/refused.yaml", "app/c.yaml")
	team.awaitPruned("app")
	team.wantConfigMaps("a=1", "b=1")

	t.Log("also if the next commit comes during the apply that finds them absent")
	team.push(files{"app/c.yaml": configMap("c", "1")})
	team.awaitReady("app")
	fail()
	write := team.proxy.hold(http.MethodPatch, team.configMapPath("a"))
	team.push(files{"app/a.yaml": configMap("a", "2")}, "app/refused.yaml", "app/c.yaml")
	write.await(t)
	team.push(files{"app/a.yaml": configMap("a", "1")})
	team.awaitArtifact()
	write.release()
	team.awaitPruned("app")
	team.wantConfigMaps("a=1", "b=1")

	t.Log("and if more applies fail while they are held")
	team.push(files{"app/c.yaml": configMap("c", "1")})
	team.awaitReady("app")
	fail()
	for _, name := range []string{"Second", "Third"} {
		team.push(files{"app/refused.yaml": configMap(name, "1"), "app/c.yaml": ""})
		team.awaitNotReady("app", meta.ReconciliationFailedReason, name)
	}
	team.push(nil, "app/refused.yaml")
	team.awaitPruned("app")
	team.wantConfigMaps("a=1", "b=1")

	t.Log("what does exist is still judged")
	fail()
	team.push(files{"app/kustomization.yaml": "resources: []"})
	team.awaitHeld("app", "ConfigMap/NS/a", "ConfigMap/NS/b")
	team.wantConfigMaps("a=1", "b=1")
}
