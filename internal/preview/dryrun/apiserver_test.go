package dryrun_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/preview/dryrun"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// team is a namespace of one test, with a Kustomization named app that targets it.
type team struct {
	*testing.T
	cluster   client.Client
	previewer *preview.Previewer
	namespace string
}

func (t team) owner(spec string) string {
	return fmt.Sprintf(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: app, namespace: %s},
  spec: {interval: 1m, prune: true, path: app, targetNamespace: %[1]s, sourceRef: {kind: GitRepository, name: flux-system}, %s}}`, t.namespace, spec)
}

// render returns the run of app, with more fields in its spec.
func (t team) render(spec string, objects ...string) *provenance.Run {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, treegen.Tree{"hub/app.yaml": t.owner(spec), "app/all.yaml": strings.Join(objects, "\n---\n")}.Write(root))
	runs, err := t.previewer.Render(t.Context(), preview.Options{Root: root, Path: "hub"})
	require.NoError(t, err)
	require.Empty(t, runs[1].Error)
	return runs[1]
}

func (t team) create(text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), object))
	object.SetNamespace(t.namespace)
	require.NoError(t, t.cluster.Create(t.Context(), object))
	return object
}

// createOwner creates app as Flux leaves it after an apply.
func (t team) createOwner(spec string) {
	t.Helper()
	owner := t.create(t.owner(spec))
	require.NoError(t, unstructured.SetNestedField(owner.Object, owner.GetGeneration(), "status", "observedGeneration"))
	require.NoError(t, t.cluster.Status().Update(t.Context(), owner))
}

// createOwnerOf creates app with ConfigMaps in its inventory.
func (t team) createOwnerOf(names ...string) {
	t.Helper()
	var entries []any
	for _, name := range names {
		entries = append(entries, map[string]any{"id": t.namespace + "_" + name + "__ConfigMap", "v": "v1"})
	}
	owner := t.create(t.owner(""))
	require.NoError(t, unstructured.SetNestedSlice(owner.Object, entries, "status", "inventory", "entries"))
	require.NoError(t, t.cluster.Status().Update(t.Context(), owner))
}

// apply writes a run's objects as the controller would.
func (t team) apply(run *provenance.Run) {
	t.Helper()
	for _, object := range run.Objects {
		require.NoError(t, t.cluster.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("kustomize-controller")))
	}
}

// compare returns the differences by Kind/name.
func (t team) compare(runs ...*provenance.Run) map[string]diff.Difference {
	t.Helper()
	comparison, err := dryrun.Compare(t.Context(), t.cluster, runs, nil, func(int, int) {})
	require.NoError(t, err)
	require.Empty(t, comparison.Skipped)
	require.NotNil(t, comparison.Differences, "JSON must have a list")
	differences := map[string]diff.Difference{}
	for _, difference := range comparison.Differences {
		differences[strings.Replace(difference.Object, t.namespace+"/", "", 1)] = difference
	}
	return differences
}

func (t team) asJSON(value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	return string(encoded)
}

func configMap(metadata, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + metadata + "}, data: {" + data + "}}"
}

func TestAgainstAnAPIServer(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	_, err = install.CRDs(t.Context(), plane.Client, false)
	require.NoError(t, err)
	previewer := rendertest.Start(t)
	for name, test := range map[string]func(team){
		"objects are created, updated or unchanged, and nothing is written": testChanges,
		"an object whose namespace or CRD is missing is created":            testMissingPrerequisites,
		"an invalid field is refused, with its author":                      testInvalidField,
		"an immutable field is refused unless force is on":                  testImmutableField,
		"what only the inventory has is pruned or orphaned":                 testStaleObjects,
		"a marker in the render or in the cluster keeps an object as it is": testMarkers,
		"a secret that only the cluster has is masked":                      testSecretsInTheCluster,
		"a value that a live patch wrote is masked":                         testLivePatchedValue,
		"an encrypted object is skipped":                                    testEncryptedObject,
		"a failure to load the recorded runs is an error":                   testLoaderFails,
	} {
		t.Run(name, func(t *testing.T) {
			namespace := &corev1.Namespace{}
			namespace.GenerateName = "team-"
			require.NoError(t, plane.Client.Create(t.Context(), namespace))
			test(team{T: t, cluster: plane.Client, previewer: previewer, namespace: namespace.Name})
		})
	}
}

func testChanges(t team) {
	t.createOwner("")
	const createOnly = "once, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}"
	t.apply(t.render("", configMap("same", "a: b"), configMap("changed", "a: old, dropped: x"), configMap(createOnly, "a: old")))
	differences := t.compare(t.render("", configMap("same", "a: b"), configMap("changed", "a: new"), configMap(createOnly, "a: new"), configMap("added", "a: b")))

	require.Len(t, differences, 2)
	require.Equal(t, diff.Create, differences["ConfigMap/added"].Action)
	require.Equal(t, diff.Update, differences["ConfigMap/changed"].Action)
	require.Contains(t, differences["ConfigMap/changed"].Diff, "-  a: old")
	causes := map[string]string{}
	for _, change := range differences["ConfigMap/changed"].Changes {
		causes[change.Field] = change.Cause
	}
	require.Equal(t, map[string]string{"/data/a": "set by app/all.yaml:3", "/data/dropped": "no longer rendered"}, causes)

	var live corev1.ConfigMap
	require.NoError(t, t.cluster.Get(t.Context(), client.ObjectKey{Namespace: t.namespace, Name: "changed"}, &live))
	require.Equal(t, map[string]string{"a": "old", "dropped": "x"}, live.Data)
	require.True(t, apierrors.IsNotFound(t.cluster.Get(t.Context(), client.ObjectKey{Namespace: t.namespace, Name: "added"}, &live)))
}

func testMissingPrerequisites(t team) {
	t.namespace = "absent"
	differences := t.compare(t.render("", configMap("a", "a: b"), "{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}"))
	require.Equal(t, diff.Create, differences["ConfigMap/a"].Action)
	require.Equal(t, diff.Create, differences["Widget/a"].Action)
}

func testInvalidField(t team) {
	run := t.render(`patches: [{target: {kind: Service}, patch: '[{"op": "add", "path": "/spec/ports/0/targetPort", "value": 99999}]'}]`,
		"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}")
	difference := t.compare(run)["Service/web"]
	require.Equal(t, diff.Refuse, difference.Action)
	require.Contains(t, difference.Cause, "spec.ports[0].targetPort was set by spec.patches[0]")
}

func testImmutableField(t team) {
	immutable := func(value string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: true, data: {a: " + value + "}}"
	}
	t.apply(t.render("", immutable("old")))
	refused := t.compare(t.render("", immutable("new")))["ConfigMap/a"]
	require.Equal(t, diff.Refuse, refused.Action)
	require.Equal(t, "data cannot change, and force is off", refused.Cause)
	require.Contains(t, refused.Diff, "+  a: new")
	require.Equal(t, diff.Recreate, t.compare(t.render("force: true", immutable("new")))["ConfigMap/a"].Action)
}

func testStaleObjects(t team) {
	t.apply(t.render("", configMap("stays", ""), configMap("goes", ""), configMap("kept, annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}", "")))
	t.createOwnerOf("stays", "goes", "kept", "already-gone")

	differences := t.compare(t.render("", configMap("stays", "")))
	require.Len(t, differences, 2)
	require.Equal(t, diff.Prune, differences["ConfigMap/goes"].Action)
	require.Equal(t, diff.Orphan, differences["ConfigMap/kept"].Action)
}

func testMarkers(t team) {
	t.apply(t.render("", configMap("paused", "a: old"), configMap("held", "a: old"), configMap("stale-paused", ""), configMap("stale-held", "")))
	live := func(name string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(configMap(name+", namespace: "+t.namespace, "")), object))
		return object
	}
	pause := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}}`))
	require.NoError(t, t.cluster.Patch(t.Context(), live("paused"), pause))
	require.NoError(t, t.cluster.Patch(t.Context(), live("stale-paused"), pause))
	require.NoError(t, holdmark.Set(t.Context(), t.cluster, live("held"), kubeobj.ReconcileDisabled.Key(), "disabled"))
	require.NoError(t, holdmark.Set(t.Context(), t.cluster, live("stale-held"), kubeobj.PruneDisabled.Key(), "disabled"))
	require.Empty(t, t.compare(t.render("", configMap("paused", "a: new"))))
	t.createOwnerOf("paused", "held", "stale-paused", "stale-held")

	actions := map[string]diff.Action{}
	ignored := configMap("ignored, annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}", "")
	for name, difference := range t.compare(t.render("", configMap("paused", "a: new"), configMap("held", "a: new"), ignored)) {
		actions[name] = difference.Action
	}
	require.Equal(t, map[string]diff.Action{"ConfigMap/held": diff.Update, "ConfigMap/stale-paused": diff.Orphan, "ConfigMap/stale-held": diff.Prune}, actions)
}

func testSecretsInTheCluster(t team) {
	const secret = "correct-horse-battery"
	t.create("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: " + secret + "}}")
	t.createOwner("postBuild: {substituteFrom: [{kind: Secret, name: login}]}")
	t.apply(t.render("", configMap("a", "url: 'db://"+secret+"', plain: before, derived: Horse-Battery"), "{apiVersion: v1, kind: Secret, metadata: {name: b}, data: {key: b2xkLXZhbHVl}}"))

	differences := t.compare(t.render("", configMap("a", "plain: after"), "{apiVersion: v1, kind: Secret, metadata: {name: b}, data: {key: bmV3LXZhbHVl}}"))
	require.Contains(t, differences["ConfigMap/a"].Diff, "+  plain: after")
	require.Contains(t, differences["Secret/b"].Diff, "(changed)")
	for _, hidden := range []string{secret, "Horse-Battery", "b2xkLXZhbHVl", "bmV3LXZhbHVl"} {
		require.NotContains(t, t.asJSON(differences), hidden)
	}
}

func testLivePatchedValue(t team) {
	t.createOwner("")
	t.apply(t.render("", configMap("a", "a: old")))
	patched := &corev1.ConfigMap{}
	require.NoError(t, t.cluster.Get(t.Context(), client.ObjectKey{Namespace: t.namespace, Name: "a"}, patched))
	patched.Data["a"] = "open-sesame"
	require.NoError(t, t.cluster.Update(t.Context(), patched, client.FieldOwner("sluice-live/other/patcher")))

	differences := t.compare(t.render("", configMap("a", "a: new")))
	require.Contains(t, differences["ConfigMap/a"].Diff, "+  a: new")
	require.NotContains(t, t.asJSON(differences), "open-sesame")
}

func testEncryptedObject(t team) {
	run := t.render("decryption: {provider: sops}",
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: 'ENC[AES256_GCM,data:x]'}, sops: {mac: 'ENC[AES256_GCM,data:y]'}}")
	comparison, err := dryrun.Compare(t.Context(), t.cluster, []*provenance.Run{run}, nil, func(int, int) {})
	require.NoError(t, err)
	require.Empty(t, comparison.Differences)
	require.Equal(t, []string{"Secret/" + t.namespace + "/a"}, comparison.Skipped)
}

func testLoaderFails(t team) {
	t.apply(t.render("", configMap("a", "a: old")))
	unreadable := errors.New("the log is unreadable")
	load := func(_ context.Context, kind string, name client.ObjectKey) ([]*provenance.Run, error) {
		require.Equal(t, "Kustomization/"+t.namespace+"/app", kind+"/"+name.String())
		return nil, unreadable
	}
	_, err := dryrun.Compare(t.Context(), t.cluster, []*provenance.Run{t.render("", configMap("a", "a: new"))}, load, func(int, int) {})
	require.ErrorIs(t, err, unreadable)
}
