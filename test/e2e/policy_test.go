package e2e

import (
	"fmt"
	mathrand "math/rand/v2"
	"path/filepath"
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
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const frozen = "windows: [{type: deny, from: 2001-01-01, until: 2999-01-01, timeZone: UTC}]"

func changePolicy(name string, spec ...string) string {
	return fmt.Sprintf("{apiVersion: sluice.gitops/v1, kind: ChangePolicy, metadata: {name: %s, namespace: NS}, spec: {%s}}", name, strings.Join(spec, ", "))
}

func (e *team) policy(name string) *changepolicy.ChangePolicy {
	return &changepolicy.ChangePolicy{ObjectMeta: e.named(name)}
}

// awaitPolicy waits until the controller has seen the policy as it is now.
func (e *team) awaitPolicy(name string) *changepolicy.ChangePolicy {
	e.t.Helper()
	object := e.policy(name)
	e.await(object, func() bool { return object.Status.ObservedGeneration == object.Generation })
	return object
}

func (e *team) addPolicy(name string, spec ...string) {
	e.t.Helper()
	e.create(changePolicy(name, spec...))
	e.awaitPolicy(name)
}

func (e *team) editPolicy(name, spec string) {
	e.t.Helper()
	e.patch(e.policy(name), "spec: {"+spec+"}")
	e.awaitPolicy(name)
}

// awaitChange waits until the present spec of a Kustomization or a HelmRelease is held, with each text in the message.
func (e *team) awaitChange(object controller.Object, texts ...string) *api.PendingChange {
	e.t.Helper()
	e.await(object, func() bool {
		ready := condition(object.GetConditions(), meta.ReadyCondition)
		lacks := func(text string) bool { return !strings.Contains(ready.Message, text) }
		return ready.Reason == api.ChangeHeldReason && ready.ObservedGeneration == object.GetGeneration() && !slices.ContainsFunc(texts, lacks)
	})
	return controller.ApplierOf(object).Runs.Change
}

// awaitHeldCommit waits until the last commit is held.
func (e *team) awaitHeldCommit(name string, texts ...string) *api.PendingChange {
	e.t.Helper()
	return e.awaitChange(e.kustomization(name), append(texts, e.revision)...)
}

func (e *team) approveChange(name string, flags ...string) string {
	e.t.Helper()
	return e.run(e.t, append([]string{"approve", e.expand(name), "--change"}, flags...)...)
}

func TestAChangeLandsOnlyAsItWasApproved(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "one"), "app/b.yaml": configMap("b", "${word}"), "after/c.yaml": configMap("c", "one")})
	team.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: vars, namespace: NS}, data: {word: first, value: v}}")
	team.create(kustomization("app", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"))
	team.create(kustomization("after", "dependsOn: [{name: app}]"))
	team.awaitReady("after")
	team.patch(team.kustomization("app"), "metadata: {labels: {env: production}}")
	team.addPolicy("review", "selector: {matchLabels: {env: production}}", "needsApproval: true")

	t.Log("a commit that changes no object needs no approval")
	team.push(files{"README.md": "Later.", "app/a.yaml": "# A comment.\n" + configMap("a", "one")})
	team.awaitReady("after")

	t.Log("a change is held, with its dependents, and drift is repaired from what was applied")
	commit := team.commitAs("First Author", "Change a", files{"app/a.yaml": configMap("a", "two")})
	team.push(files{"after/c.yaml": configMap("c", "two")})
	first := team.awaitHeldCommit("app", "review: it needs approval")
	team.awaitNotReady("after", meta.DependencyNotReadyReason, "")
	team.driftAndAwait("a", "one")
	team.driftAndAwait("c", "one")
	team.scrapeTarget(team.server).shows(`sluice_change_held{kind="Kustomization",name="app",namespace="NS"} 1`)
	team.awaitEventSaying(api.ChangeHeldReason, "it needs approval")
	printed, fails := team.status()
	t.Log(printed)
	require.False(t, fails)
	require.Regexp(t, `^change held: Kustomization/NS/app\n(?s:.*)ConfigMap/NS/a data.value\n.*in commit `+commit+`(?s:.*)blocks +Kustomization/NS/after\n +next +sluice approve NS/app --change --dry-run`, printed)
	shown := team.ask("approve", team.expand("NS/app"), "--change", "--dry-run")
	t.Log(shown)
	require.Regexp(t, `-  value: one\n.*\+  value: two`, shown)
	require.Contains(t, shown, "--code "+first.Digest)

	t.Log("the same render keeps its code, and another voids it")
	team.push(files{"README.md": "Later still."})
	require.Equal(t, first.Since, team.awaitHeldCommit("app").Since)
	team.patch(team.configMap("vars"), "data: {word: second}")
	app := team.kustomization("app")
	team.await(app, func() bool { return app.Status.Change.IsHeld() && app.Status.Change.Digest != first.Digest })
	team.wantExit(t, 1, "is not the code of the change", "approve", team.expand("NS/app"), "--change", "--code", first.Digest)
	second := app.Status.Change
	team.approveChange("NS/app", "--code", second.Digest, "--reason", "looks right")
	applied := team.awaitReady("app").Status
	team.awaitReady("after")
	team.wantConfigMaps("a=two", "b=second", "c=two", "vars=v")
	require.Nil(t, applied.Change)
	require.Equal(t, second.Digest, applied.AppliedDigest)

	t.Log("a bundle shows who approved which render, in the run that applied it")
	dir := t.TempDir()
	writeSigner(t, filepath.Join(dir, "signer"))
	bundle := []string{"--bundle", filepath.Join(dir, "app.sluice"), "--signer", filepath.Join(dir, "signer.pub")}
	team.ask("export", "-k", team.expand("NS/app"), "--to", bundle[1], "--signing-key", filepath.Join(dir, "signer.key"))
	run := second.Comparisons[0].To
	require.Regexp(t, "change "+second.Digest+` approved under review by admin.*: looks right\n(?s:.*)apply +succeeded`, team.run(t, append([]string{"log", run}, bundle...)...))
	require.Contains(t, team.run(t, append([]string{"render", "--run", run}, bundle...)...), "value: second")
	require.Contains(t, team.run(t, append([]string{"log", "--applied", "--object", "ConfigMap/b"}, bundle...)...), "approved under review")

	t.Log("a spec that changes no object, and only where or how they are applied, is a change too")
	team.patch(app, "spec: {interval: 2h}")
	team.awaitReady("app")
	team.patch(app, "spec: {force: true}")
	require.Equal(t, "spec.force", team.awaitChange(app).Changes[0].Field)
	team.patch(app, "spec: {force: false}")
	require.Nil(t, team.awaitReady("app").Status.Change)

	t.Log("to drop the label takes no change past the policy, and neither does a deletion")
	team.patch(app, "metadata: {labels: null}")
	team.push(files{"app/a.yaml": configMap("a", "three")})
	team.awaitHeldCommit("app", "the labels that the object had")
	must(t, team.Client.Delete(t.Context(), app))
	team.await(app, func() bool { return app.Status.Change.IsHeld() && app.Status.Change.Changes[0].Action == "delete" })
	team.wantConfigMaps("a=two", "b=second", "c=two", "vars=v")
	team.approveChange("NS/app")
	team.remove(app)
	team.wantConfigMaps("c=two", "vars=v")
}

func TestWindowsOverridesAndInvalidPolicies(t *testing.T) {
	team := newTeam(t, shared, files{
		"root/app.yaml": kustomization("app"), "root/freeze.yaml": changePolicy("freeze", "selector: {matchExpressions: [{key: root, operator: DoesNotExist}]}", frozen),
		"root/filler.yaml": configMap("filler", "1"), "app/a.yaml": configMap("a", "1"),
	})
	team.create(strings.Replace(kustomization("root"), "NS}", "NS, labels: {root: 'yes'}}", 1))

	t.Log("a Kustomization that comes with its policy is held from the start")
	held := team.awaitHeldCommit("app", "freeze: it denies changes from 2001-01-01", "the next window opens at 2999-01-02T00:00:00Z")
	require.Equal(t, "create", held.Changes[0].Action)
	require.Contains(t, team.ask("approve", team.expand("NS/app"), "--change", "--dry-run"), "+kind: ConfigMap")
	team.wantExit(t, 1, "needs no more approval", "approve", team.expand("NS/app"), "--change")
	team.wantExit(t, 2, "--override needs --reason", "approve", team.expand("NS/app"), "--change", "--override")

	t.Log("an override is for one render")
	team.approveChange("NS/app", "--override", "--reason", "the shop is down")
	require.Regexp(t, `policy freeze overridden for change \w+ by admin.*: the shop is down`, team.ask("log", team.awaitReady("app").Status.LastChangingRun))
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitHeldCommit("app")

	t.Log("the guard holds the deletion of a policy")
	team.push(nil, "root/freeze.yaml")
	team.awaitHeld("root", "ChangePolicy/NS/freeze")
	team.awaitHeldCommit("app")
	team.patch(team.kustomization("root"), "spec: {suspend: true}")

	t.Log("an invalid policy holds changes, and all policies must allow")
	team.addPolicy("typo", "selector: {}", "windows: [{type: allow, schedule: '0 9 * * 1-5', duration: 8h, timeZone: Paris}]")
	team.editPolicy("freeze", "windows: [], needsApproval: true")
	team.awaitHeldCommit("app", "freeze: it needs approval", "typo: it is invalid: spec.windows[0].timeZone must name a time zone")
	require.True(t, isTrue(team.awaitPolicy("typo").Status.Conditions, meta.StalledCondition))
	printed, fails := team.status()
	require.True(t, fails)
	require.Contains(t, printed, "policy: ChangePolicy/NS/typo\n  invalid  spec.windows[0].timeZone")
	team.approveChange("NS/app")
	app := team.kustomization("app")
	team.await(app, func() bool { return len(app.Status.Change.Holds) == 1 })
	team.wantConfigMaps("a=1", "filler=1")

	t.Log("a later change voids an approval, also if the approved render returns")
	team.push(files{"app/a.yaml": configMap("a", "3")})
	team.awaitHeldCommit("app", "it needs approval")
	team.push(files{"app/a.yaml": configMap("a", "2")})
	team.awaitHeldCommit("app", "it needs approval")
	team.approveChange("NS/app")

	t.Log("a window opens with no event to announce it")
	opens := time.Now().Add(2 * time.Second).Truncate(time.Second).UTC()
	team.editPolicy("typo", fmt.Sprintf("windows: [{type: allow, from: '%s', until: 2999-01-01, timeZone: UTC}]", opens.Format("2006-01-02T15:04:05")))
	team.awaitReady("app")
	require.False(t, time.Now().Before(opens))
	team.wantConfigMaps("a=2", "filler=1")

	t.Log("a rollback is never held, and the rejected render is a change again")
	team.editPolicy("typo", frozen)
	team.run(t, "rollback", team.expand("NS/app"))
	a := team.configMap("a")
	team.await(a, func() bool { return a.Data["value"] == "1" })
	team.run(t, "rollback", "--release", team.expand("NS/app"))
	team.awaitHeldCommit("app", "it needs approval")

	team.addPolicy("nobody", "selector: {matchLabels: {env: prod}}", "needsApproval: true")
	team.awaitPolicySaying("nobody", changepolicy.SelectorMistakeReason, "selects no Kustomization")
}

func TestApprovingIsGrantedApartFromEditing(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.applyOverlay(t, "single")
	own.serve(t, "--data-dir", own.dataDir, "--listen", "127.0.0.1:0")
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "1")})
	team.addPolicy("review", "selector: {}", "needsApproval: true")
	team.create(kustomization("app"))
	held := team.awaitHeldCommit("app")

	const reads = `{apiGroups: [kustomize.toolkit.fluxcd.io, sluice.gitops, ""], resources: ["*"], verbs: [get, list]}, `
	token := team.readerToken(reads + `{apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [patch, update]}`)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"": {Server: own.Config.Host, CertificateAuthorityData: own.Config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"user": {Token: token}}, Contexts: map[string]*clientcmdapi.Context{"own": {AuthInfo: "user"}}, CurrentContext: "own",
	}, kubeconfig))
	address := listenerOf(t, own.server, "health probe")
	approve := func(flags ...string) (string, error) {
		command := own.sluice.Command(t.Context(), append([]string{"approve", team.expand("NS/app"), "--change"}, flags...)...)
		command.Env = append(command.Env, "KUBECONFIG="+kubeconfig, "SLUICE_TOKEN="+token)
		printed, err := command.CombinedOutput()
		return string(printed), err
	}
	printed, err := approve()
	require.Error(t, err)
	require.Contains(t, printed, "the ChangePolicy review still holds the change")
	printed, err = approve("--dry-run", "--server", address)
	must(t, err)
	require.Contains(t, printed, "+kind: ConfigMap")

	t.Log("the page shows the change and its diff")
	tab := openPage(t, address+"/", token)
	tab.Await(".attention.changes", "it needs approval")
	tab.Screenshot("held-change")
	tab.Click(".attention.changes a.button", "The whole diff")
	tab.Await(".diff", "kind: ConfigMap")

	t.Log("nobody approves in another's name")
	forge := func() error {
		forged := team.awaitPolicy("review")
		forged.Status.Approvals = []changepolicy.Approval{{Kind: "Kustomization", Name: "app", Digest: held.Digest, Since: held.Since, User: "another", Time: metav1.Now()}}
		return own.Client.Status().Update(t.Context(), forged, client.DryRunAll)
	}
	require.Eventually(t, func() bool { return strings.Contains(fmt.Sprint(forge()), "in your own name") }, time.Minute, 50*time.Millisecond)

	team.patch(team.parse("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader, namespace: NS}}"),
		"rules: ["+reads+"{apiGroups: [sluice.gitops], resources: [changepolicies/status], resourceNames: [review], verbs: [patch]}]")
	require.Eventually(t, func() bool {
		_, err := approve()
		return err == nil
	}, time.Minute, 50*time.Millisecond, "the API server loads a Role in the background")
	require.Contains(t, team.ask("log", team.awaitReady("app").Status.LastChangingRun), "approved under review by system:serviceaccount:NS:tenant\n")
}

func (e *team) awaitCartImage(image string) int64 {
	e.t.Helper()
	object := &appsv1.Deployment{ObjectMeta: e.named("cart")}
	e.await(object, func() bool { return object.Spec.Template.Spec.Containers[0].Image == image })
	return object.Generation
}

func TestAnUnhealthyRenderIsRolledBackOnce(t *testing.T) {
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: NS}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	team := newTeam(t, shared, files{"cart/cart.yaml": cart("cart:1")})
	team.addPolicy("safe", "selector: {}", "rollbackOnFailure: true")
	team.create(kustomization("cart", "wait: true", "retryInterval: 1s"))
	team.rollOutCart(1, rolledOut)
	good := team.awaitReady("cart").Status.HealthyRenders[0].Run
	app := team.kustomization("cart")
	awaitRollback := func() {
		t.Helper()
		team.rollOutCart(team.awaitCartImage("cart:1"), rolledOut)
		team.await(app, func() bool {
			rollback := app.Status.Rollback
			return rollback != nil && rollback.While == team.revision && rollback.Inputs != "" && isTrue(app.Status.Conditions, meta.ReadyCondition)
		})
	}

	team.push(files{"cart/cart.yaml": cart("cart:2"), "cart/claim.yaml": claim})
	team.rollOutCart(2, stuck)
	awaitRollback()
	require.Equal(t, good, app.Status.Rollback.Run)
	require.Equal(t, []string{team.expand("PersistentVolumeClaim/NS/data")}, app.Status.Deletions.In(api.DeletionHeld)[0].Objects)
	printed, _ := team.status()
	require.Regexp(t, `rolled back: Kustomization/NS/cart\n(?s:.*)by +a ChangePolicy\n +reason +run \S+ was not healthy, and the ChangePolicy safe`, printed)

	t.Log("it does not flap")
	team.push(files{"README.md": "Later."})
	awaitRollback()
	team.reconcile("cart")
	require.EqualValues(t, 3, team.awaitCartImage("cart:1"))

	t.Log("a change that comes during the health checks, and is held, does not leave the unhealthy render in place")
	team.push(files{"cart/cart.yaml": cart("cart:3")})
	team.awaitCartImage("cart:3")
	team.editPolicy("safe", "needsApproval: true")
	team.push(files{"cart/cart.yaml": cart("cart:4")})
	source := team.source()
	team.await(source, func() bool { return source.Status.Artifact.Revision == team.revision })
	team.rollOutCart(4, stuck)
	team.rollOutCart(team.awaitCartImage("cart:1"), rolledOut)
	team.awaitHeldCommit("cart")
	team.approveChange("NS/cart")
	team.rollOutCart(team.awaitCartImage("cart:4"), rolledOut)
	team.patchStatus(&corev1.PersistentVolumeClaim{ObjectMeta: team.named("data")}, "status: {phase: Bound}")
	team.awaitReady("cart")
}

func TestAPolicyHoldsAndRollsBackARelease(t *testing.T) {
	team := newTeam(t, shared, files{"README.md": "Nothing."})
	templates := chartrepo.Files{
		"templates/random.yaml": team.expand(configMap("random", "{{ randAlpha 12 }}")),
		"templates/cart.yaml":   "{{ if .Values.tag }}\n" + team.expand(cart("cart:{{ .Values.tag }}")) + "{{ end }}\n",
	}
	repository := team.serveCharts(shop("1.0.0", templates))
	team.create(helmRelease("shop", "driftDetection: {mode: enabled}", "timeout: 2s"))
	release := team.awaitRelease("shop", 1)
	team.addPolicy("review", "selector: {}", "needsApproval: true", "rollbackOnFailure: true")

	t.Log("a spec that needs no upgrade is no change, though its render has other random values")
	team.patch(release, "spec: {interval: 2h}")
	team.awaitRelease("shop", 1)

	t.Log("a new chart is held, and the very random values that were shown are installed")
	team.publish(repository, shop("1.1.0", templates))
	held := team.awaitChange(release, "1.1.0")
	team.driftAndAwait("shop", "1.0.0 default")
	shown := team.ask("approve", team.expand("NS/shop"), "--change", "--dry-run")
	team.request(release)
	team.await(release, func() bool { return release.Status.Change.Comparisons[0].To != held.Comparisons[0].To })
	team.approveChange("HelmRelease/NS/shop", "--code", held.Digest)
	team.awaitRelease("shop", 2)
	require.Contains(t, shown, "+  value: "+team.valueOf("random"))

	t.Log("an upgrade that is not healthy in time is rolled back, and stays so")
	team.patch(release, "spec: {values: {tag: bad, word: bad}}")
	team.awaitChange(release)
	team.approveChange("NS/shop")
	team.await(release, func() bool {
		return release.Status.Rollback != nil && release.Status.Rollback.Inputs != "" && isTrue(release.Status.Conditions, meta.ReadyCondition)
	})
	team.reconcileRelease("shop")
	require.Equal(t, "1.1.0 default", team.valueOf("shop"))
	team.wantHistory("shop", "superseded shop-1.0.0", "superseded shop-1.1.0", "failed shop-1.1.0", "deployed shop-1.1.0")
}

func TestAnUpgradeThatOnlyRunsHooksIsAChange(t *testing.T) {
	team := newTeam(t, shared, files{"README.md": "Nothing."})
	hook := strings.Replace(configMap("migration", "1"), "NS}", "NS, annotations: {helm.sh/hook: pre-upgrade}}", 1)
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/hook.yaml": "{{ if eq .Release.Name `shop` }}\n" + team.expand(hook) + "{{ end }}\n"}))
	team.create(helmRelease("shop"))
	team.create(helmRelease("plain"))
	release := team.awaitRelease("shop", 1)
	plain := team.awaitRelease("plain", 1)
	team.addPolicy("review", "selector: {}", "needsApproval: true")

	team.patch(plain, "spec: {values: {unused: 1}}")
	team.awaitRelease("plain", 2)
	for revision := 2; revision <= 3; revision++ { // an approval is for one upgrade
		team.patch(release, fmt.Sprintf("spec: {values: {unused: %d}}", revision))
		require.Equal(t, []api.Change{{Action: api.RunHookAction, Object: team.expand("ConfigMap/NS/migration")}}, team.awaitChange(release).Changes)
		require.Equal(t, revision > 2, team.exists(team.configMap("migration")))
		require.Regexp(t, `run.* ConfigMap/\S+/migration`, team.ask("approve", team.expand("NS/shop"), "--change", "--dry-run"))
		team.approveChange("NS/shop")
		team.awaitRelease("shop", revision)
	}
	team.reconcileRelease("shop")
}

func TestNothingLandsUnapprovedInAnyOrderOfEvents(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir)
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "v0")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.addPolicy("review", "selector: {}", "needsApproval: true")
	// A watch from the most recent version fails if the API server's cache is behind an idle etcd.
	fromCache := &client.ListOptions{Namespace: team.namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	watcher, err := own.Client.Watch(t.Context(), &corev1.ConfigMapList{}, fromCache)
	must(t, err)
	defer watcher.Stop()

	random := mathrand.New(mathrand.NewPCG(22, 0))
	applied := "v0"
	inGit := applied
	landed := []string{applied}
	var isApproved, isFrozen bool
	settle := func() {
		if inGit != applied && isApproved && !isFrozen {
			applied = inGit
			landed = append(landed, applied)
		}
		app := team.kustomization("app")
		if inGit == applied {
			team.awaitReady("app")
		} else {
			team.await(app, func() bool {
				change := app.Status.Change
				return change.IsHeld() && change.Revision == team.revision && change.IsHeldFor(api.NeedsApproval) != isApproved && change.IsHeldFor(api.OutsideWindow) == isFrozen
			})
		}
	}
	for step := range 60 {
		switch event := random.IntN(10); {
		case event < 3:
			next := fmt.Sprint("v", random.IntN(3))
			isApproved = isApproved && next == inGit
			inGit = next
			team.push(files{"app/a.yaml": configMap("a", inGit), "README.md": fmt.Sprint(step)})
		case event < 6 && inGit != applied && !isApproved:
			isApproved = true
			team.approveChange("NS/app")
		case event < 6:
		case event < 8:
			isFrozen = !isFrozen
			team.editPolicy("review", map[bool]string{true: frozen, false: "windows: []"}[isFrozen])
		case event < 9:
			team.wantRepair("a")
		default:
			must(t, own.server.Stop(syscall.SIGTERM))
			own.serve(t, "--data-dir", own.dataDir)
			_, err := own.server.AwaitLine("leading the controllers")
			must(t, err)
		}
		settle()
	}
	require.Greater(t, len(landed), 3, "the seed must land changes")
	team.create(configMap("end", ""))
	var written []string
	for event := range watcher.ResultChan() {
		object, isConfigMap := event.Object.(*corev1.ConfigMap)
		require.True(t, isConfigMap, event.Object)
		if object.Name == "end" {
			break
		}
		written = append(written, object.Data["value"])
	}
	require.Equal(t, landed, slices.Compact(written))
}

func TestAHeldChangeSaysWhatAMarkerKeepsFromTheCluster(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": steered("a", "1", "ssa: IfNotPresent"), "app/b.yaml": configMap("b", "1")})
	team.create(kustomization("app"))
	team.awaitReady("app")
	team.addPolicy("review", "selector: {}", "needsApproval: true")

	team.push(files{
		"app/a.yaml": steered("a", "2", "ssa: IfNotPresent"), "app/b.yaml": steered("b", "2", "reconcile: disabled"),
		"app/c.yaml": steered("c", "2", "ssa: Ignore"), "app/d.yaml": steered("d", "2", "ssa: IfNotPresent"),
	})
	var listed []string
	for _, change := range team.awaitHeldCommit("app").Changes {
		listed = append(listed, strings.ReplaceAll(change.What(), team.namespace+"/", ""))
	}
	require.Equal(t, []string{"create if absent ConfigMap/a", "skip ConfigMap/b", "skip ConfigMap/c", "create ConfigMap/d"}, listed)
	team.approveChange("NS/app")
	team.awaitReady("app")
	team.wantConfigMaps("a=1", "b=1", "d=2")

	team.push(nil, "app/b.yaml")
	require.Equal(t, team.expand("orphan ConfigMap/NS/b"), team.awaitHeldCommit("app").Changes[0].What())
}
