package e2e

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
)

// tape keeps the bodies of the requests that it is sent.
type tape struct {
	sync.Mutex
	bodies []byte
}

func (p *tape) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	p.Lock()
	defer p.Unlock()
	p.bodies = append(append(p.bodies, body...), '\n')
}

func TestNoCanaryEscapes(t *testing.T) {
	t.Parallel()
	own, notifications := ownCluster(t), &tape{}
	receiver := httptest.NewServer(notifications)
	t.Cleanup(receiver.Close)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--log-level", "debug", "--events-addr", receiver.URL, "--listen", "127.0.0.1:0")
	p := &planter{team: newTeam(t, own, files{"README": ""}), canaries: canaries{}, variables: map[string]string{"star": "*"}}
	p.plantInCluster()

	paths := slices.Concat(workingCanaryPaths(), failingCanaryPaths())
	p.pushVerbatim(p.plant(paths))
	for _, path := range paths {
		p.create(p.kustomizationOf(path))
	}
	first := p.awaitEnds(paths)
	t.Run("the secrets reach the cluster, where the search finds them", func(t *testing.T) { p.wantDelivered(t) })

	p.round = ", changed"
	changed, child := p.plant(workingCanaryPaths()), p.kustomization("parent-child")
	p.await(child, func() bool { return child.Status.ObservedGeneration > 1 })
	p.pushVerbatim(changed)
	last := p.awaitEnds(paths)
	p.drift()

	t.Run("commands", func(t *testing.T) { p.searchCommands(t, first, last) })
	t.Run("the web API", func(t *testing.T) { p.searchAPI(t, paths, last) })
	t.Run("replay, export and verify", p.searchAudit)
	overview := own.readAPI(t, "overview")
	t.Run("streams", func(t *testing.T) { require.Contains(t, p.wantNoneInStreams(t, own.dataDir), "SLUICE_INDEX") })
	must(t, own.server.Stop(syscall.SIGTERM))
	log := strings.Join(own.server.Log(), "\n")
	own.server = nil
	t.Run("the debug log", func(t *testing.T) {
		require.Contains(t, log, `"level":"debug"`)
		p.wantNone(t, "serve's log", []byte(log))
	})
	t.Run("the data folder", func(t *testing.T) { p.wantNoneInFolder(t, own.dataDir) })
	t.Run("statuses and Events", p.searchCluster)
	t.Run("the page's overview", func(t *testing.T) { p.wantNone(t, "the overview", overview) })
	t.Run("notifications", func(t *testing.T) {
		receiver.Close()
		require.Contains(t, string(notifications.bodies), "Unsupported value")
		p.wantNone(t, "a notification", notifications.bodies)
	})
}

func (p *planter) secret(name string, data map[string]string) {
	secret := &corev1.Secret{ObjectMeta: p.named(name), StringData: data}
	if p.Client.Create(p.t.Context(), secret) != nil {
		must(p.t, p.Client.Update(p.t.Context(), secret))
	}
}

// plantInCluster sets up all that the paths need besides Git.
func (p *planter) plantInCluster() {
	key, master := sopstest.NewAgeKey(p.t)
	p.master, p.canaries["the age key"] = master, key[len(key)-16:]
	p.giveAgeKey(key)
	p.secret("theirs", map[string]string{"value": p.on("a live Secret's own data"), "other": p.on("a live Secret's other data")})
	p.secret("guarded", map[string]string{"value": p.on("a guarded Secret's data")})
	p.create(configMap("theirs", "own"))

	for name, action := range map[string]string{"deny": "Deny", "forbid": "Deny", "warn": "Warn"} {
		policy := fmt.Sprintf(echoing, name)
		if name == "forbid" {
			policy = strings.Replace(policy, "messageExpression", "reason: Forbidden, messageExpression", 1)
		}
		p.create(policy)
		p.create(fmt.Sprintf(echoingBinding, name, action))
	}
	for _, name := range []string{"deny", "forbid"} {
		must(p.t, wait.PollUntilContextCancel(patience(p.t), 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			return p.Client.Create(ctx, p.parse(core("ConfigMap", "probe, labels: {echo: "+name+"}", "data: {value: x}")), client.DryRunAll) != nil, nil
		}))
	}

	// A server that quotes the credentials which it refuses, as a cluster and as a Git host.
	parrot := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if discovery, found := map[string]string{
			"/api": `{"versions": ["v1"]}`, "/apis": "{}", "/api/v1": `{"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`,
		}[r.URL.Path]; found {
			_, _ = io.WriteString(w, discovery)
			return
		}
		w.WriteHeader(http.StatusForbidden)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: http.StatusForbidden, Message: "echo " + r.Header.Get("Authorization"),
		})
	}))
	p.t.Cleanup(parrot.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: parrot.Certificate().Raw})
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "a", Contexts: map[string]*clientcmdapi.Context{"a": {Cluster: "a", AuthInfo: "a"}},
		Clusters:  map[string]*clientcmdapi.Cluster{"a": {Server: parrot.URL, CertificateAuthorityData: authority}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"a": {Token: p.on("a kubeconfig's token")}},
	})
	must(p.t, err)
	p.secret("refused-token", map[string]string{"value": string(kubeconfig)})
	p.secret("bad-kubeconfig", map[string]string{"value": "users: [{name: a, user: {token: *" + p.on("a malformed kubeconfig") + "}}]"})
	p.secret("refused-login", map[string]string{"username": "a", "password": p.on("a source's password"), "ca.crt": string(authority)})
	p.create(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: refused, namespace: NS}, spec: {interval: 1h, url: %q, secretRef: {name: refused-login}}}", parrot.URL+"/a.git"))
	source := &sourcev1.GitRepository{ObjectMeta: p.named("refused")}
	p.await(source, func() bool {
		return condition(source.Status.Conditions, meta.ReadyCondition).Status == metav1.ConditionFalse
	})
}

// plant sets the paths' variables, and returns their files.
func (p *planter) plant(paths []canaryPath) files {
	content := p.filesOf(paths)
	for _, path := range paths {
		p.kustomizationOf(path) // for its variables
	}
	p.secret("variables", p.variables)
	return content
}

// awaitEnds returns the last run of each path's Kustomization, once all have ended as they should.
func (p *planter) awaitEnds(paths []canaryPath) (runs map[string]string) {
	runs = map[string]string{}
	for _, path := range paths {
		for _, name := range slices.Compact([]string{path.name, cmp.Or(path.child, path.name)}) {
			object := p.kustomization(name)
			ready := func() metav1.Condition { return condition(object.Status.Conditions, meta.ReadyCondition) }
			p.await(object, func() bool {
				if path.name == "bad-kubeconfig" { // which starts no run
					return strings.Contains(ready().Message, path.fails)
				}
				return object.Status.LastAttemptedRevision == p.revision && ready().Status != metav1.ConditionUnknown
			})
			if path.fails != "" && name == cmp.Or(path.child, name) {
				assert.Contains(p.t, ready().Message, p.expand(path.fails), name)
				assert.Equal(p.t, metav1.ConditionFalse, ready().Status, name)
			} else {
				assert.Equal(p.t, metav1.ConditionTrue, ready().Status, "%s: %s", name, ready().Message)
			}
			if run := object.Status.LastFinishedRun; run != "" {
				runs[name] = run
			}
		}
	}
	return runs
}

func (p *planter) wantDelivered(t *testing.T) {
	var secrets corev1.SecretList
	var configMaps corev1.ConfigMapList
	must(t, cmp.Or(p.Client.List(t.Context(), &secrets), p.Client.List(t.Context(), &configMaps)))
	secrets.Items = slices.DeleteFunc(secrets.Items, func(secret corev1.Secret) bool { return secret.Name == "variables" })
	stored, err := json.Marshal([]any{secrets, configMaps})
	must(t, err)
	found := p.in(stored)
	for _, path := range workingCanaryPaths() {
		for planted := range p.canaries {
			if strings.HasPrefix(planted, path.name+" ") && planted != "parent ${target}" {
				assert.Contains(t, found, planted)
			}
		}
	}
}

// drift puts canaries where Sluice has to repair them.
func (p *planter) drift() {
	secret, configMap := &corev1.Secret{ObjectMeta: p.named("plain")}, p.configMap("sops-map")
	p.patch(secret, "stringData: {a: "+p.on("a Secret's drift")+"}")
	p.patch(configMap, "data: {value: "+p.on("a decrypted field's drift")+"}")
	p.await(secret, func() bool { return string(secret.Data["a"]) == p.on("plain <stringData>"+p.round) })
	p.await(configMap, func() bool { return configMap.Data["value"] == p.on("sops <map>"+p.round) })
	p.reconcile("plain")
	p.reconcile("sops")
}

func (p *planter) searchCommands(t *testing.T, first, last map[string]string) {
	var group errgroup.Group
	group.SetLimit(4)
	search := func(args ...string) string {
		output, _ := p.sluice.Run(t.Context(), append(args, "--data-dir", p.dataDir)...)
		assert.NotRegexp(t, "--help|panic|no run renders", output, "sluice %v", args)
		p.wantNone(t, fmt.Sprint("sluice ", args), []byte(output))
		return output
	}
	later := func(args ...string) { group.Go(func() error { search(args...); return nil }) }
	inBothForms := func(args ...string) {
		later(slices.Concat(args, []string{"-o", "text"})...)
		later(slices.Concat(args, []string{"-o", "json"})...)
	}
	inBothForms("log", "--since", "1h")
	inBothForms("log", "--since", "1h", "--changes")
	for _, field := range []string{"data", "stringData", "metadata", "spec"} {
		later("log", "--since", "1h", "--field", field, "-o", "json")
	}
	assert.Contains(t, search("log", "--object", "ConfigMap/sops-map"), "data.value: *** → ***")
	for _, path := range failingCanaryPaths() {
		if run := last[path.name]; run != "" && (len(path.spec) > 0 || path.files["kustomization.yaml"] != "") {
			later("tree", "--run", run, "-o", "json") // for its patch records: its findings are in the status
		}
		for _, object := range path.shown {
			later("explain", "--run", last[path.name], object, "-o", "json")
			later("blame", "--run", last[path.name], object)
			later("diff", "--run", last[path.name], "--cluster")
		}
	}
	for _, path := range workingCanaryPaths() {
		run := last[path.name]
		later("log", run)
		later("check", "--run", run)
		later("tree", "--run", run, "-o", "json")
		later("diff", "--run", first[path.name], "--run", run, "-o", "json")
		later("diff", "--run", first[path.name], "--cluster")
		for _, object := range path.shown {
			later("explain", "--run", run, object, "-o", "json")
			later("blame", "--run", run, object)
		}
	}
	must(t, group.Wait())
}

var maskedName = regexp.MustCompile(`"object":"([^"]*\*\*\*[^"]*)"`)

func (p *planter) searchAPI(t *testing.T, paths []canaryPath, last map[string]string) {
	search := func(route string) []byte {
		body := p.readAPI(t, route)
		p.wantNone(t, route, body)
		return body
	}
	require.Contains(t, string(search("changes?limit=0")), `"to":"***"`)
	require.Regexp(t, `"changes":\[\{`, string(search("changes?object="+url.QueryEscape(string(maskedName.FindSubmatch(search("changes?limit=0"))[1])))))
	for _, path := range paths {
		run := "runs/" + last[path.name]
		var grid struct {
			Patches []struct{ Matched []string }
		}
		_ = json.Unmarshal(search(run+"/patches"), &grid) // a run that rendered nothing has none
		for i, patch := range grid.Patches {
			for _, object := range patch.Matched {
				search(fmt.Sprintf("%s/patches/%d?object=%s", run, i, url.QueryEscape(object)))
			}
		}
		search(run + "/diff?below=true")
	}
}

func (p *planter) searchAudit(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	signer, dir := filepath.Join(t.TempDir(), "signer.key"), t.TempDir()
	must(t, os.WriteFile(signer, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), 0o600))
	for _, format := range []string{"text", "json"} {
		for _, args := range [][]string{{"replay", "--all"}, {"verify", "--gaps-since", "0s"}, {"export", "--all", "--to", filepath.Join(dir, format), "--signing-key", signer}} {
			output, err := p.sluice.Run(t.Context(), append(args, "-o", format, "--data-dir", p.dataDir)...)
			assert.NoError(t, err, "sluice %v: %.3000s", args, output)
			p.wantNone(t, fmt.Sprint("sluice ", args), []byte(output))
		}
	}
	p.wantNoneInFolder(t, dir)
}

func (p *planter) searchCluster(t *testing.T) {
	var kustomizations api.KustomizationList
	var sources sourcev1.GitRepositoryList
	var events corev1.EventList
	for _, list := range []client.ObjectList{&kustomizations, &sources, &events} {
		must(t, p.Client.List(t.Context(), list, client.InNamespace(p.namespace)))
	}
	require.NotEmpty(t, events.Items)
	shown := []any{events, sources}
	for _, object := range kustomizations.Items {
		object.Status.Inventory = nil // it has to name the objects, as Flux's does
		shown = append(shown, object.Status)
	}
	text, err := yaml.Marshal(shown)
	must(t, err)
	p.wantNone(t, "a status or an Event", text)
}

func TestDiffMasksWhatOnlyTheClusterHas(t *testing.T) {
	plain := files{"app/a.yaml": configMap("a", "plain"), "app/b.yaml": configMap("b", "plain")}
	p := &planter{team: newTeam(t, shared, plain), canaries: canaries{}}
	p.create(kustomization("app"))
	first := p.awaitReady("app").Status.LastFinishedRun
	diff := func(args ...string) {
		t.Helper()
		output := p.run(t, append([]string{"diff", "--cluster"}, args...)...)
		require.Regexp(t, `- +value: '\*\*\*'\s+\+ +value: plain`, output)
		p.wantNone(t, fmt.Sprint("sluice diff ", args), []byte(output))
	}

	p.secret("variables", map[string]string{"value": p.on("a value"), "key": p.on("a key")})
	p.patch(p.kustomization("app"), "spec: {"+fromVariables+"}")
	p.push(files{"app/a.yaml": core("ConfigMap", "a", "data:\n  value: a ${value} b\n  ${key}: x")})
	p.awaitReady("app")
	checkout := t.TempDir()
	must(t, os.WriteFile(filepath.Join(checkout, "a.yaml"), []byte(p.expand(plain["app/a.yaml"])), 0o600))
	diff(checkout, "--root", checkout)

	// The log also knows what no Secret in the cluster tells.
	key, master := sopstest.NewAgeKey(t)
	p.giveAgeKey(key)
	p.patch(p.kustomization("app"), "spec: {"+decryption+"}")
	p.pushVerbatim(files{
		"app/b.yaml": sopstest.Manifest(t, p.expand(configMap("b", p.on("a decrypted value"))), master),
		"app/c.yaml": p.expand(core("ConfigMap", `"c-${value}"`, "")),
	})
	p.awaitReady("app")
	p.push(files{"app/bad.yaml": "a: ["})
	p.awaitNotReady("app", meta.BuildFailedReason, "bad.yaml")
	p.remove(&corev1.Secret{ObjectMeta: p.named("variables")})
	diff("--run", first, "--data-dir", p.dataDir)
}
