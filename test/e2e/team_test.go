package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
)

// files maps a path to its content, in which NS stands for the team's namespace.
type files map[string]string

// team is one test's namespace, Git repository, and GitRepository "repo". Every
// interval is an hour, so nothing that a test sees comes from polling.
type team struct {
	*cluster
	t          *testing.T
	namespace  string
	repository *gitserver.Repository
	// revision is that of the last commit.
	revision string
}

func newTeam(t *testing.T, c *cluster, content files) *team {
	t.Helper()
	if c == shared {
		t.Parallel()
	}
	return addTeam(t, c, content)
}

// addTeam is for a test that has a team already.
func addTeam(t *testing.T, c *cluster, content files) *team {
	t.Helper()
	team := &team{cluster: c, t: t, namespace: "team-" + strings.ToLower(rand.Text()[:8])}
	if c == shared {
		t.Cleanup(team.suspendAll)
	}
	t.Cleanup(team.explainFailure)
	var err error
	team.repository, err = git.Create(team.namespace)
	must(t, err)
	team.commit(content)
	team.create("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	credentials := map[string]string{"username": gitUser, "password": gitPassword, "ca.crt": string(git.CA())}
	must(t, c.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: team.named("git"), StringData: credentials}))
	team.create(fmt.Sprintf(`
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: repo, namespace: NS}
spec: {interval: 1h, url: %q, ref: {branch: main}, secretRef: {name: git}}`, team.repository.URL))
	return team
}

func (e *team) explainFailure() {
	if e.t.Failed() && e.server != nil {
		for _, line := range e.server.Log() {
			if strings.Contains(line, e.namespace) || !strings.Contains(line, "team-") {
				e.t.Log(line)
			}
		}
	}
}

// suspendAll stops the team's retries and short intervals, which would load the shared cluster for the rest of the suite.
func (e *team) suspendAll() {
	ctx := context.WithoutCancel(e.t.Context())
	for _, list := range []client.ObjectList{&api.KustomizationList{}, &api.HelmReleaseList{}, &sourcev1.GitRepositoryList{}, &sourcev1.HelmChartList{}} {
		must(e.t, e.Client.List(ctx, list, client.InNamespace(e.namespace)))
		must(e.t, apimeta.EachListItem(list, func(item runtime.Object) error {
			object, _ := item.(client.Object)
			return client.IgnoreNotFound(e.Client.Patch(ctx, object, e.mergePatch("spec: {suspend: true}")))
		}))
	}
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: NS}\ndata: {value: %q}\n", name, value)
}

// kustomization is for the folder of its own name. Each of spec is one more field.
func kustomization(name string, spec ...string) string {
	return fmt.Sprintf(`apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: NS}
spec:
  interval: 1h
  prune: true
  path: ./%[1]s
  sourceRef: {kind: GitRepository, name: repo}
  %[2]s
`, name, strings.Join(spec, "\n  "))
}

func (e *team) expand(text string) string { return strings.ReplaceAll(text, "NS", e.namespace) }

func (e *team) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.namespace, Name: name}
}

func (e *team) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: e.named(name)}
}

func (e *team) configMapPath(name string) string {
	return "/api/v1/namespaces/" + e.namespace + "/configmaps/" + name
}

func (e *team) kustomization(name string) *api.Kustomization {
	return &api.Kustomization{ObjectMeta: e.named(name)}
}

func (e *team) source() *sourcev1.GitRepository {
	return &sourcev1.GitRepository{ObjectMeta: e.named("repo")}
}

func (e *team) parse(manifest string) *unstructured.Unstructured {
	e.t.Helper()
	object := &unstructured.Unstructured{}
	must(e.t, yaml.Unmarshal([]byte(e.expand(manifest)), object))
	return object
}

func (e *team) commit(content files, deleted ...string) {
	e.t.Helper()
	e.commitAs("", "Change", content, deleted...)
}

// commitAs returns the start of the commit's hash.
func (e *team) commitAs(author, subject string, content files, deleted ...string) string {
	e.t.Helper()
	change := gitserver.Change{Author: author, Message: subject, Files: map[string]string{}, Delete: deleted}
	for path, text := range content {
		change.Files[path] = e.expand(text)
	}
	hash, err := e.repository.Commit(change)
	must(e.t, err)
	e.revision = "main@sha1:" + hash
	return hash[:8]
}

// push commits, and has the source fetched.
func (e *team) push(content files, deleted ...string) {
	e.t.Helper()
	e.commit(content, deleted...)
	e.request(e.source())
}

// request asks for a reconcile as the flux command does, and returns its token.
func (e *team) request(object client.Object) string {
	e.t.Helper()
	token := strings.ToLower(rand.Text()) // so that it holds no NS
	e.patch(object, fmt.Sprintf("metadata: {annotations: {%s: %q}}", meta.ReconcileRequestAnnotation, token))
	return token
}

// reconcile requests a run, and waits for its end.
func (e *team) reconcile(name string) *api.Kustomization {
	e.t.Helper()
	object := e.kustomization(name)
	token := e.request(object)
	e.await(object, func() bool { return object.Status.LastHandledReconcileAt == token })
	return object
}

func (e *team) create(manifest string) {
	e.t.Helper()
	must(e.t, e.Client.Create(e.t.Context(), e.parse(manifest)))
}

func (e *team) mergePatch(text string) client.Patch {
	e.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(e.expand(text)))
	must(e.t, err)
	return client.RawPatch(types.MergePatchType, patch)
}

func (e *team) patch(object client.Object, text string) {
	e.t.Helper()
	must(e.t, e.Client.Patch(e.t.Context(), object, e.mergePatch(text)))
}

func (e *team) patchStatus(object client.Object, text string) {
	e.t.Helper()
	must(e.t, e.Client.Status().Patch(e.t.Context(), object, e.mergePatch(text)))
}

// remove deletes object, and waits until it is gone.
func (e *team) remove(object client.Object) {
	e.t.Helper()
	must(e.t, e.Client.Delete(e.t.Context(), object))
	must(e.t, e.AwaitGone(e.t.Context(), object))
}

// exists reads object, and reports whether it is there and not being deleted.
func (e *team) exists(object client.Object) bool {
	e.t.Helper()
	err := e.Client.Get(e.t.Context(), client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) {
		return false
	}
	must(e.t, err)
	return object.GetDeletionTimestamp() == nil
}

func (e *team) await(object client.Object, done func() bool) {
	e.t.Helper()
	if err := e.Await(e.t.Context(), object, done); err != nil {
		object.SetManagedFields(nil)
		state, _ := yaml.Marshal(object)
		e.t.Fatalf("%v; last seen:\n%s", err, state)
	}
}

// awaitReady waits until the last commit and the present spec are applied.
func (e *team) awaitReady(name string) *api.Kustomization {
	e.t.Helper()
	object := e.kustomization(name)
	e.await(object, func() bool {
		status := object.Status
		return isTrue(status.Conditions, meta.ReadyCondition) && status.LastAppliedRevision == e.revision && status.ObservedGeneration == object.Generation
	})
	return object
}

// awaitNotReady waits for a Ready condition with reason, whose message holds text.
func (e *team) awaitNotReady(name, reason, text string) *api.Kustomization {
	e.t.Helper()
	object := e.kustomization(name)
	e.await(object, func() bool {
		ready := condition(object.Status.Conditions, meta.ReadyCondition)
		return ready.Status == metav1.ConditionFalse && ready.Reason == reason && strings.Contains(ready.Message, e.expand(text))
	})
	return object
}

// wantConfigMaps checks all of the namespace's ConfigMaps, as "name=value".
func (e *team) wantConfigMaps(want ...string) {
	e.t.Helper()
	var list corev1.ConfigMapList
	must(e.t, e.Client.List(e.t.Context(), &list, client.InNamespace(e.namespace)))
	var got []string
	for _, item := range list.Items {
		got = append(got, item.Name+"="+item.Data["value"])
	}
	if !slices.Equal(got, want) {
		e.t.Fatalf("ConfigMaps = %v, want %v", got, want)
	}
}

func (e *team) wantInventory(object *api.Kustomization, want ...string) {
	e.t.Helper()
	var got []string
	for _, entry := range object.Status.Inventory.Entries {
		got = append(got, strings.ReplaceAll(entry.ID, e.namespace, "NS"))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		e.t.Fatalf("inventory = %v, want %v", got, want)
	}
}

func condition(conditions []metav1.Condition, kind string) metav1.Condition {
	if found := apimeta.FindStatusCondition(conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

func isTrue(conditions []metav1.Condition, kind string) bool {
	return apimeta.IsStatusConditionTrue(conditions, kind)
}
