package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
)

// setValue is an entry of spec.patches, two lines long and then one for each of fields.
func setValue(target, value string, fields ...string) string {
	entry := append([]string{"- target: " + target, `patch: "- {op: add, path: /data/value, value: ` + value + `}"`}, fields...)
	return strings.Join(entry, "\n    ")
}

func TestUnmatchedPatchIsAWarningWithItsCause(t *testing.T) {
	team := newTeam(t, shared, files{
		"top/app.yaml": kustomization("app", "targetNamespace: NS", "patches:", setValue("{namespace: NS}", "patched")),
		"app/a.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: plain}}",
	})
	team.create(kustomization("top"))
	app := team.awaitReady("app")
	team.wantConfigMaps("a=plain")
	require.Equal(t, []api.Warning{{
		Code: "patch-unmatched", At: "top/app.yaml:11",
		Message: "patch matches nothing: ConfigMap/a has no namespace when the patch runs; spec.targetNamespace (top/app.yaml:9) changes that later, in the namespace stage",
		Fix:     `remove target.namespace and set target.name to "a". With Sluice only, not Flux: add "after: namespace" to this patch`,
	}}, app.Status.Warnings)
	team.awaitEventSaying("PatchUnmatched", "top/app.yaml:11: patch matches nothing: ConfigMap/a has no namespace")

	team.push(files{"top/app.yaml": kustomization("app", "targetNamespace: NS", "patches:", setValue("{namespace: NS}", "patched", "after: namespace"))})
	team.awaitReady("top")
	require.Empty(t, team.awaitReady("app").Status.Warnings)
	team.wantConfigMaps("a=patched")
}

func TestWarningsAreBounded(t *testing.T) {
	team := newTeam(t, shared, files{"app/a.yaml": configMap("a", "1")})
	spec := []string{"patches:"}
	for i := range 13 {
		spec = append(spec, setValue(fmt.Sprintf("{name: a, labelSelector: '%s'}", strings.Repeat(fmt.Sprintf("key%d=value,", i), 200)+"last"), "x"))
	}
	team.create(kustomization("app", spec...))
	status := team.awaitReady("app").Status
	require.Len(t, status.Warnings, 10)
	require.Equal(t, 3, status.MoreWarnings)
	require.Equal(t, "spec.patches[0]", status.Warnings[0].At)
	require.Less(t, len(status.Warnings[0].Message), 1000)
}

func TestStrictPatchesApplyNothing(t *testing.T) {
	team := newTeam(t, shared, files{"app/cart.yaml": configMap("cart", "1")})
	team.create(kustomization("app", "strictPatches: true", "patches:", setValue("{kind: Secret}", "x", "optional: true"), setValue("{name: card}", "x")))
	team.awaitNotReady("app", "PatchUnmatched", "1 patch matches nothing: spec.patches[1]\nspec.patches[1]: patch matches nothing: ConfigMap/NS/cart has the name cart")
	team.wantConfigMaps()
}

func TestRecursivePatchReachesEveryLevel(t *testing.T) {
	top := func(target string) string {
		return kustomization("top", "patches:", setValue(target, "outer", "recursive: true"))
	}
	team := newTeam(t, shared, files{
		"top/top.yaml":     top("{kind: ConfigMap}"),
		"top/middle.yaml":  kustomization("middle"),
		"middle/leaf.yaml": kustomization("leaf", "patches:", setValue("{name: a}", "inner")),
		"leaf/a.yaml":      configMap("a", "plain"),
	})
	team.create(top("{kind: ConfigMap}"))
	leaf := team.awaitReady("leaf")
	team.wantConfigMaps("a=outer")
	require.Len(t, leaf.Spec.Patches, 2)
	require.Equal(t, &api.PatchOrigin{Kustomization: team.namespace + "/top"}, leaf.Spec.Patches[1].InheritedFrom)
	self := team.reconcile("top")
	require.Len(t, self.Spec.Patches, 1)
	require.Empty(t, self.Status.Warnings)

	team.push(files{"top/top.yaml": top("{kind: Configmap}")})
	team.await(leaf, func() bool { return leaf.Spec.Patches[1].Target.Kind == "Configmap" })
	team.awaitReady("leaf")
	team.wantConfigMaps("a=inner")
	warnings := team.reconcile("top").Status.Warnings
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0].Message, "patch matches nothing in any run that it reaches")
	require.Equal(t, `set target.kind to "ConfigMap"`, warnings[0].Fix)
}

func TestRefusedFieldNamesItsPatch(t *testing.T) {
	team := newTeam(t, shared, files{
		"app/web.yaml": "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: NS}, spec: {ports: [{port: 80, targetPort: 80}]}}",
		"app/kustomization.yaml": `resources: [web.yaml]
patches:
  - target: {name: web}
    patch: "- {op: replace, path: /spec/ports/0/port, value: 99999}"`,
	})
	team.create(kustomization("app"))
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "spec.ports[0].port was set by patches[0] (app/kustomization.yaml:3)")

	team.push(files{"app/kustomization.yaml": "resources: [web.yaml]"})
	team.patch(team.kustomization("app"), `spec: {patches: [{target: {name: web}, patch: "- {op: add, path: /spec/ports/0/protocol, value: PIGEON}"}]}`)
	team.awaitNotReady("app", meta.ReconciliationFailedReason, "spec.ports[0].protocol was set by spec.patches[0]")
}

func TestCycleOfKustomizationsIsRefused(t *testing.T) {
	team := newTeam(t, shared, files{"top/inner.yaml": kustomization("inner"), "inner/top.yaml": kustomization("top"), "inner/a.yaml": configMap("a", "1")})
	team.create(kustomization("top"))
	team.awaitNotReady("inner", meta.ReconciliationFailedReason, "cycle of Kustomizations: NS/top → NS/inner → NS/top")
	team.wantConfigMaps()
}

func TestDiffAgainstTheCluster(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: NS}, stringData: {pin: %s}}"
	app := kustomization("app", "force: true", "postBuild: {substituteFrom: [{kind: Secret, name: vault}]}")
	tree := files{
		"top/app.yaml": app, "app/secret.yaml": fmt.Sprintf(secret, "old-pin"), "app/same.yaml": configMap("same", "${token}"),
		"app/edited.yaml": configMap("edited", "1"), "app/frozen.yaml": configMap("frozen", "1") + "immutable: true\n", "app/gone.yaml": configMap("gone", "1"),
	}
	team := newTeam(t, shared, tree)
	team.create("{apiVersion: v1, kind: Secret, metadata: {name: vault, namespace: NS}, stringData: {token: open-sesame}}")
	team.create(kustomization("top"))
	team.awaitReady("app")
	diff := func() string {
		root := t.TempDir()
		for name, text := range tree {
			must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
			must(t, os.WriteFile(filepath.Join(root, name), []byte(team.expand(text)), 0o600))
		}
		return strings.ReplaceAll(team.run(t, "diff", "top", "--root", root, "--cluster"), team.namespace, "NS")
	}
	require.Equal(t, "No object differs.\n", diff())

	delete(tree, "app/gone.yaml")
	tree["app/secret.yaml"], tree["app/edited.yaml"] = fmt.Sprintf(secret, "new-pin"), configMap("edited", "x-${token}")
	tree["app/frozen.yaml"] = configMap("frozen", "2") + "immutable: true\n"
	tree["app/new.yaml"] = "{apiVersion: v1, kind: Service, metadata: {name: bad, namespace: NS}, spec: {ports: [{port: 99999}]}}"
	shown := diff()
	for _, want := range []string{
		"update ConfigMap/NS/edited", "data.value: set by ${token} from Secret/vault",
		"replace ConfigMap/NS/frozen", "data cannot change, so force deletes the object",
		"update Secret/NS/s", "pin: '*** (changed)'",
		"refused Service/NS/bad", "spec.ports[0].port was set by app/new.yaml:1",
		"delete ConfigMap/NS/gone", "5 objects differ",
	} {
		require.Contains(t, shown, want)
	}
	require.False(t, slices.ContainsFunc([]string{"open-sesame", "-pin", "LXBpb"}, func(hidden string) bool { return strings.Contains(shown, hidden) }), shown)
	team.wantConfigMaps("edited=1", "frozen=1", "gone=1", "same=open-sesame")
}

// awaitEventSaying waits for a Kubernetes Event in the team's namespace.
func (e *team) awaitEventSaying(reason, text string) {
	e.t.Helper()
	watcher, err := e.Client.Watch(patience(e.t), &corev1.EventList{}, client.InNamespace(e.namespace), client.MatchingFields{"reason": reason})
	must(e.t, err)
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		if event, ok := change.Object.(*corev1.Event); ok && change.Type != watch.Deleted && strings.Contains(event.Message, e.expand(text)) {
			return
		}
	}
	e.t.Fatalf("no %s Event says %q", reason, text)
}
