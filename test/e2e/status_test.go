package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

// status returns what sluice status prints of the team's namespace, with NS for that, and whether it fails.
func (e *team) status(args ...string) (_ string, fails bool) {
	e.t.Helper()
	output, err := e.sluice.Run(e.t.Context(), append([]string{"status", "--namespace", e.namespace}, args...)...)
	require.NotContains(e.t, output, "sluice: ")
	return strings.ReplaceAll(output, e.namespace, "NS"), err != nil
}

// runNext runs the first command of sluice that status names.
func (e *team) runNext(status string) {
	e.t.Helper()
	next := regexp.MustCompile(`next +sluice (.*)`).FindStringSubmatch(status)
	require.NotNil(e.t, next, status)
	e.run(e.t, strings.Fields(e.expand(next[1]))...)
}

// cart is a Deployment whose image is on line 13.
func cart(image string) string {
	return `apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: NS
spec:
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      containers:
        - name: cart
          image: ` + image + "\n"
}

// awaitGeneration waits for a generation of the Deployment cart.
func (e *team) awaitGeneration(generation int64) *appsv1.Deployment {
	e.t.Helper()
	object := &appsv1.Deployment{ObjectMeta: e.named("cart")}
	e.await(object, func() bool { return object.Generation == generation })
	return object
}

// rollOutCart plays the controller of the Deployment cart, with the status rolledOut or stuck.
func (e *team) rollOutCart(generation int64, status string) {
	e.t.Helper()
	e.patchStatus(e.awaitGeneration(generation), strings.Replace(status, "observedGeneration: 1", fmt.Sprint("observedGeneration: ", generation), 1))
}

// addPod creates a Pod of the Deployment cart with a status, as a kubelet would report it.
func (e *team) addPod(name, status string) *corev1.Pod {
	e.t.Helper()
	must(e.t, client.IgnoreAlreadyExists(e.Client.Create(e.t.Context(), &corev1.ServiceAccount{ObjectMeta: e.named("default")})))
	e.create("{apiVersion: v1, kind: Pod, metadata: {name: " + name + ", namespace: NS, labels: {app: cart}}, spec: {containers: [{name: cart, image: cart}]}}")
	pod := &corev1.Pod{ObjectMeta: e.named(name)}
	e.patchStatus(pod, "status: "+status)
	return pod
}

const cannotPull = `{containerStatuses: [{name: cart, image: cart, imageID: "", ready: false, restartCount: 0, state: {waiting: {reason: ImagePullBackOff, message: Back-off pulling image "cart:2.O"}}}]}`

func TestFromABadCommitToItsAuthorAndBack(t *testing.T) {
	content := files{"cart/cart.yaml": cart("cart:1.0"), "root/cart.yaml": kustomization("cart", "wait: true", "retryInterval: 1s")}
	for i := range 18 {
		name := fmt.Sprintf("app%02d", i)
		content[name+"/a.yaml"] = configMap(name, "1")
		content["root/"+name+".yaml"] = kustomization(name)
		if i < 3 { // a chain
			content["root/"+name+".yaml"] = kustomization(name, "dependsOn: [{name: "+[]string{"cart", "app00", "app01"}[i]+"}]")
		}
	}
	team := newTeam(t, shared, content)
	team.create(kustomization("root"))
	team.rollOutCart(1, rolledOut)
	for i := range 18 {
		team.awaitReady(fmt.Sprintf("app%02d", i))
	}
	good := team.awaitReady("root").Status.LastAppliedRevision[:18]
	printed, fails := team.status()
	require.False(t, fails, printed)
	require.Equal(t, "20 Kustomizations, releases and Fleets: 20 ready. 1 source: 1 ready.\n", printed)

	t.Log("three commits arrive in one fetch, and two of them touch the file")
	team.addPod("cart-new", cannotPull)
	culprit := team.commitAs("Second Author", "Upgrade the cart", files{"cart/cart.yaml": cart("cart:2.O")})
	team.commitAs("Third Author", "Explain the cart", files{"cart/cart.yaml": "# The shop's cart.\n" + cart("cart:2.O")})
	team.push(files{"app07/a.yaml": configMap("app07", "2")})
	team.rollOutCart(2, stuck)
	failed := team.awaitNotReady("cart", meta.HealthCheckFailedReason, "")
	for _, waiting := range []string{"app00", "app01", "app02"} {
		team.awaitNotReady(waiting, meta.DependencyNotReadyReason, "")
	}
	cause := "Pod cart-new: container cart: ImagePullBackOff"
	change := "Deployment/NS/cart spec.template.spec.containers[0].image: cart:1.0 → cart:2.O"
	where := "at cart/cart.yaml:14, in commit " + culprit + " by Second Author (Upgrade the cart)"
	printed, fails = team.status()
	t.Log(printed)
	require.True(t, fails)
	require.True(t, strings.HasPrefix(printed, "failed: Kustomization/NS/cart\n"))
	require.Equal(t, 1, strings.Count(printed, "failed: "), "those that wait are no failures")
	for _, want := range []string{cause, change, where} {
		require.Contains(t, printed, want)
		require.Contains(t, condition(failed.Status.Conditions, meta.ReadyCondition).Message, team.expand(want))
	}
	require.Contains(t, printed, "applied  "+team.revision[:18]+"; the last healthy one was "+good)
	require.Contains(t, printed, "blocks   Kustomization/NS/app00, Kustomization/NS/app01, Kustomization/NS/app02\n")

	t.Log("a retry keeps the start of the failure, and one that waits leads to its cause")
	first := failed.Status.Failure
	team.await(failed, func() bool { return failed.Status.Failure.Run != first.Run })
	require.Equal(t, first.Since, failed.Status.Failure.Since)
	asJSON, _ := team.status("app02", "-o", "json")
	var narrowed view.Overview
	must(t, json.Unmarshal([]byte(asJSON), &narrowed))
	require.Len(t, narrowed.Owners, 4)
	require.Equal(t, "cart", narrowed.Summary.Failures[0].Name)
	team.scrapeTarget(team.server).shows(`sluice_failing{kind="Kustomization",name="cart",namespace="NS"} 1`)

	t.Log("the command that status names brings it back")
	team.runNext(printed)
	team.rollOutCart(3, rolledOut)
	team.awaitReady("app02")
	printed, fails = team.status()
	require.False(t, fails, printed)
	require.Regexp(t, `^rolled back: Kustomization/NS/cart\n +applied +`+good+`(?s:.*)by +\S+ \(claimed\)(?s:.*)next +sluice rollback --release NS/cart\n`, printed)
	require.NotContains(t, team.scrapeTarget(team.server).shows(`sluice_rolled_back{kind="Kustomization",name="cart",namespace="NS"} 1`), team.expand(`sluice_failing{kind="Kustomization",name="cart",namespace="NS"}`))
}

func TestAFailedHealthCheckNamesThePodsReason(t *testing.T) {
	const container = `{containerStatuses: [{name: cart, image: cart, imageID: "", ready: false, restartCount: 3, %s}]}`
	team := newTeam(t, shared, files{"cart/cart.yaml": cart("cart:1")})
	team.create(kustomization("cart", "wait: true"))
	team.rollOutCart(1, stuck)
	for i, c := range []struct{ status, event, want string }{
		{status: fmt.Sprintf(container, "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled, exitCode: 137, message: private}}"), want: "CrashLoopBackOff, after OOMKilled with exit code 137"},
		{status: fmt.Sprintf(container, `state: {waiting: {reason: CreateContainerConfigError, message: secret "db" not found}}`), want: `secret "db" not found`},
		{status: "{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: Insufficient cpu}]}", want: "Unschedulable: Insufficient cpu"},
		{status: fmt.Sprintf(container, "state: {waiting: {reason: ContainerCreating}}"), event: `reason: FailedMount, message: secret "tls" not found`, want: `FailedMount: secret "tls" not found`},
		{status: fmt.Sprintf(container, "state: {running: {}}"), event: `reason: Unhealthy, message: "Readiness probe failed: private"`, want: "Readiness probe failed)"},
	} {
		pod := team.addPod(fmt.Sprint("cart-", i), c.status)
		if c.event != "" {
			team.create(fmt.Sprintf("{apiVersion: v1, kind: Event, metadata: {name: %s, namespace: NS}, type: Warning, involvedObject: {namespace: NS, uid: %s}, %s}", pod.Name, pod.UID, c.event))
		}
		team.awaitNotReady("cart", meta.HealthCheckFailedReason, "")
		message := condition(team.reconcile("cart").Status.Conditions, meta.ReadyCondition).Message
		require.Contains(t, message, "Pod "+pod.Name)
		require.Contains(t, message, c.want)
		require.NotContains(t, message, "private")
		team.remove(pod)
	}
	team.rollOutCart(1, strings.Replace(stuck, "[", `[{type: ReplicaFailure, status: "True", reason: FailedCreate, message: "exceeded quota: compute"}, `, 1))
	require.Contains(t, condition(team.reconcile("cart").Status.Conditions, meta.ReadyCondition).Message, "FailedCreate: exceeded quota: compute")
}

func TestAHelmTimeoutNamesTheCauseAndTheChange(t *testing.T) {
	release := func(tag string) string {
		return helmRelease("shop", "timeout: 2s", "values:", "  tag: "+tag)
	}
	team := newTeam(t, shared, files{"root/shop.yaml": strings.Replace(release("one"), "2s", "1m", 1)})
	team.serveCharts(shop("1.0.0", chartrepo.Files{"templates/cart.yaml": team.expand(cart("cart:{{ .Values.tag }}"))}))
	team.create(kustomization("root"))
	team.rollOutCart(1, rolledOut)
	team.awaitRelease("shop", 1)

	team.addPod("cart-new", cannotPull)
	team.commitAs("First Author", "Fail sooner", files{"root/shop.yaml": release("one")})
	culprit := team.commitAs("Second Author", "Upgrade the cart", files{"root/shop.yaml": release("two")})
	team.push(files{"README.md": "Later."})
	failed := team.awaitReleaseFailure("shop", "UpgradeFailed", "timeout waiting for")
	printed, _ := team.status()
	t.Log(printed)
	for _, want := range []string{"ImagePullBackOff", "image: cart:one → cart:two", "at root/shop.yaml:9, in commit " + culprit + " by Second Author"} {
		require.Contains(t, printed, want)
		require.Contains(t, condition(failed.Status.Conditions, meta.ReadyCondition).Message, want)
	}
	require.Contains(t, printed, "next     sluice rollback HelmRelease/NS/shop\n")
	require.Contains(t, team.ask("log", "--revision", culprit, "--failed"), "HelmRelease/NS/shop")
}

func TestAFailureNamesTheLineThatChangedAndNotItsVariable(t *testing.T) {
	team := newTeam(t, shared, files{
		"cart/cart.yaml": cart("cart:${tag}"), "root/cart.yaml": kustomization("cart", "wait: true", "postBuild: {substitute: {tag: one}}"),
	})
	team.create(kustomization("root"))
	team.rollOutCart(1, rolledOut)
	team.awaitReady("cart")
	team.push(files{"cart/cart.yaml": cart("bad:${tag}")})
	team.rollOutCart(2, stuck)
	failed := team.awaitNotReady("cart", meta.HealthCheckFailedReason, "")
	require.Equal(t, "cart/cart.yaml:13", failed.Status.Failure.Changes[0].At)
}

func TestStatusOfSourcesBuildsHoldsAndSuspensions(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/a.yaml": configMap("a", "1"), "data/b.yaml": configMap("b", "1"), "data/c.yaml": configMap("c", "1"), "idle/d.yaml": configMap("d", "1"),
	})
	for _, name := range []string{"app", "data", "idle"} {
		team.create(kustomization(name))
		team.awaitReady(name)
	}
	good := team.revision[:18]
	watch := team.sluice.Command(t.Context(), "status", "--namespace", team.namespace, "--watch", "-o", "json")
	pipe, err := watch.StdoutPipe()
	must(t, err)
	must(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() }) // the end of the test kills it
	lines := bufio.NewScanner(pipe)
	require.True(t, lines.Scan())
	require.NotContains(t, lines.Text(), `"failures"`)

	team.patch(team.kustomization("idle"), "spec: {suspend: true}")
	culprit := team.commitAs("First Author", "Add \x1b[31ma key", files{"app/a.yaml": configMap("a", "1") + "  stray: [\n"})
	team.push(files{"data/kustomization.yaml": "resources: []"})
	team.create("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: gone, namespace: NS}, spec: {interval: 1h, url: '" + team.repository.URL + "', secretRef: {name: git}}}")
	team.create(strings.Replace(kustomization("late"), "name: repo", "name: gone", 1))
	team.awaitNotReady("app", meta.BuildFailedReason, "")
	team.awaitHeld("data", "ConfigMap/NS/b", "ConfigMap/NS/c")
	team.awaitNotReady("late", meta.ArtifactFailedReason, "")
	for !strings.Contains(lines.Text(), `"name":"gone","blocks"`) || !strings.Contains(lines.Text(), `"held":2`) {
		require.True(t, lines.Scan(), "the watch has ended")
	}
	printed, fails := team.status()
	t.Log(printed)
	require.True(t, fails)
	require.Regexp(t, strings.Join([]string{
		`^failed: Kustomization/NS/app`, `tried +` + team.revision[:18], `applied +` + good, `at app/a.yaml:\d, in commit ` + culprit + ` by First Author \(Add \\x1b`, `next +git revert ` + culprit,
		`failed: GitRepository/NS/gone`, `no branch "master"`, `blocks +Kustomization/NS/late`,
		`held: Kustomization/NS/data`, `ConfigMap/NS/b, ConfigMap/NS/c`, `next +sluice approve NS/data --code`,
		`suspended: Kustomization/NS/idle`, `next +flux -n NS resume kustomization idle`,
	}, `(?s:.*)`), printed)
	team.scrapeTarget(team.server).shows(`sluice_deletions_held{kind="Kustomization",name="data",namespace="NS"} 2`)
	team.wantExit(t, 1, "that you may list is named misspelt", "status", "misspelt")

	t.Log("a tenant sees its namespace, and is told what it does not see")
	config, err := clientcmd.LoadFromFile(team.Kubeconfig)
	must(t, err)
	current := config.Contexts[config.CurrentContext]
	current.Namespace = team.namespace
	config.AuthInfos[current.AuthInfo] = &clientcmdapi.AuthInfo{Token: team.readerToken(readsFlux)}
	tenant := team.sluice
	tenant.Kubeconfig = t.TempDir() + "/kubeconfig"
	must(t, clientcmd.WriteToFile(*config, tenant.Kubeconfig))
	printed, _ = tenant.Run(t.Context(), "status")
	for _, want := range []string{"failed: Kustomization/NS/app", "not checked: kinds that you may not list: GitRepository", "not checked: namespaces other than NS", "not checked: whether sluice serve is running"} {
		require.Contains(t, printed, team.expand(want))
	}
}

func TestAlertsAndTheDashboardUseMetricsThatExist(t *testing.T) {
	const unmatched = `patches: [{target: {name: absent}, patch: "- {op: add, path: /data/x, value: x}"}]`
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1"), "app/b.yaml": configMap("b", "1"), "web/c.yaml": configMap("c", "1")})
	team.create(kustomization("app", unmatched))
	team.create(kustomization("web"))
	team.create(kustomization("absent"))
	team.awaitReady("app")
	team.awaitReady("web")
	team.push(files{"app/kustomization.yaml": "resources: []", "web/c.yaml": configMap("c", "2")})
	team.awaitReady("web")
	team.run(t, "rollback", team.expand("NS/web"))
	var used []string
	for _, file := range []string{"rules.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../../deploy/monitoring/" + file)
		must(t, err)
		used = append(used, regexp.MustCompile(`\b(?:sluice|gotk)_\w+`).FindAllString(string(text), -1)...)
	}
	require.NotEmpty(t, used)
	team.scrapeTarget(team.server).until(fmt.Sprint(used), func(page string) bool {
		return !slices.ContainsFunc(used, func(name string) bool { return !regexp.MustCompile(`\n` + name + `[ {]`).MatchString(page) })
	})
}
