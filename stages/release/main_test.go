package release_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/stages/lookup"
	"github.com/sluice-gitops/sluice/stages/patch"
	"github.com/sluice-gitops/sluice/stages/postbuild"
	"github.com/sluice-gitops/sluice/stages/release"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	if suite.IsShort() {
		return
	}
	dir, err := os.MkdirTemp("", "release")
	if err == nil {
		plane, err = controlplane.Start(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
	if _, err = install.CRDs(context.Background(), plane.Client, false); err == nil {
		m.Run()
	}
	if err := errors.Join(err, plane.Stop(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

// world is the HelmRelease "app" in a namespace of its own. It plays the controller and the engine.
type world struct {
	*testing.T
	namespace string
	object    *api.HelmRelease
	chart     chartrepo.Files
	// secretValues is what the entry of spec.valuesFrom finds.
	secretValues string
	// artifact is the revision of the OCIRepository that the chart is from, if any.
	artifact string
	// plugin, if set, is the configuration of a plug-in that sets the label "team" to it.
	plugin string

	stage   *release.Stage
	content *memory
	runs    int
	// writes counts the stage's requests that could change something.
	writes atomic.Int64
	// trouble, if set, answers those of the stage's requests for which it returns an error.
	trouble atomic.Pointer[func(*http.Request) error]
}

func newWorld(t *testing.T, chart chartrepo.Files, spec string) *world {
	t.Parallel()
	w := &world{T: t, chart: chart, content: &memory{}}
	w.namespace = w.newNamespace()
	w.object = &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: "app", Finalizers: []string{"finalizers.fluxcd.io"}}}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{interval: 1h, timeout: 1m, chartRef: {kind: HelmChart, name: app}}"), &w.object.Spec))
	require.NoError(t, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "NAMESPACE", w.namespace)), &w.object.Spec))
	require.NoError(t, plane.Client.Create(t.Context(), w.object))

	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return wire{w, next} })
	targets, err := target.NewResolver(config, target.Options{})
	require.NoError(t, err)
	w.stage = &release.Stage{Targets: targets, Namespace: w.namespace + "-sluice"}
	return w
}

func (w *world) newNamespace() string {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require.NoError(w, plane.Client.Create(w.Context(), namespace))
	return namespace.Name
}

type wire struct {
	*world
	next http.RoundTripper
}

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) {
	if trouble := w.trouble.Load(); trouble != nil {
		if err := (*trouble)(request); err != nil {
			return nil, err
		}
	}
	if request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") {
		w.writes.Add(1)
	}
	return w.next.RoundTrip(request)
}

// edit lays YAML over the spec, as a merge patch.
func (w *world) edit(spec string) {
	before, err := json.Marshal(w.object.Spec)
	require.NoError(w, err)
	after, err := jsonpatch.MergePatch(before, w.toJSON(spec))
	require.NoError(w, err)
	w.object.Spec = api.HelmReleaseSpec{}
	require.NoError(w, yaml.UnmarshalStrict(after, &w.object.Spec))
	require.NoError(w, plane.Client.Update(w.Context(), w.object))
}

func (w *world) toJSON(text string) []byte {
	encoded, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "NAMESPACE", w.namespace)))
	require.NoError(w, err)
	return encoded
}

// request sets forceAt or resetAt as the flux CLI does.
func (w *world) request(annotation string) {
	at := fmt.Sprint("after run ", w.runs)
	w.object.Annotations = map[string]string{meta.ReconcileRequestAnnotation: at, annotation: at}
	require.NoError(w, plane.Client.Update(w.Context(), w.object))
}

// admit starts a run, and names it in the status.
func (w *world) admit(payloads map[string]string) *stages.Job {
	w.runs++
	job := &stages.Job{Run: fmt.Sprint("run-", w.runs), Kind: "HelmRelease", Namespace: w.namespace, Name: "app", Payloads: stages.NewPayloads(w.content, payloads)}
	w.object.Status.AdmittedRun = job.Run
	require.NoError(w, plane.Client.Status().Update(w.Context(), w.object))
	owner := stages.Owner{UID: w.object.UID, Generation: w.object.Generation, Deleting: !w.object.DeletionTimestamp.IsZero()}
	require.NoError(w, stages.OwnerSlot.Put(w.Context(), job.Payloads, owner))
	return job
}

// fetch returns a job that has come as far as lookup.
func (w *world) fetch() *stages.Job {
	ctx, job := w.Context(), w.admit(nil)
	var tree filetree.Tree
	for _, name := range slices.Sorted(maps.Keys(w.chart)) {
		digest, _ := w.content.Put(ctx, []byte(w.chart[name]))
		tree.Files = append(tree.Files, filetree.File{Path: "app/" + name, Digest: digest})
	}
	spec := stages.Spec{Release: &helmspec.Release{Spec: w.object.Spec.HelmReleaseSpec, ArtifactRevision: w.artifact}}
	if w.plugin != "" {
		spec.Plugins = stages.Plugins{{Name: "team", Digest: w.plugin}}
	}
	require.NoError(w, errors.Join(stages.TreeSlot.Put(ctx, job.Payloads, tree), stages.SpecSlot.Put(ctx, job.Payloads, spec)))
	if w.secretValues != "" {
		require.NoError(w, stages.ValuesSlot.Put(ctx, job.Payloads, []stages.ValuesText{{Text: w.secretValues, Secret: true}}))
	}
	return job
}

func (w *world) lookup() stages.Stage {
	return lookup.Stage{Survey: release.Survey(w.stage.Targets, nil)}
}

// render returns a job that has come as far as apply.
func (w *world) render() *stages.Job {
	job := w.fetch()
	for _, stage := range []stages.Stage{w.lookup(), build.Chart{}, patch.PostRenderers{}, postbuild.Release{}} {
		_, err := stage.Run(w.Context(), job)
		require.NoError(w, err)
	}
	if w.plugin != "" {
		w.runPlugin(job)
	}
	return job
}

func (w *world) runPlugin(job *stages.Job) {
	objects, before := read(w, job, stages.ObjectsSlot), read(w, job, stages.TraceSlot(stages.PostBuild))
	step := stages.Step{Stage: "team", Kind: stages.StepPlugin}
	for i, object := range objects {
		if labels := object.GetLabels(); labels["team"] != w.plugin {
			labels["team"] = w.plugin
			object.SetLabels(labels)
			step.Effects = append(step.Effects, stages.Effect{Object: before.Order[i], Changes: []jsondoc.Change{{Op: jsondoc.Add, Field: "/metadata/labels/team", To: w.plugin}}})
		}
	}
	require.NoError(w, stages.ObjectsSlot.Put(w.Context(), job.Payloads, objects))
	require.NoError(w, stages.TraceSlot("team").Put(w.Context(), job.Payloads, stages.Trace{Steps: []stages.Step{step}, Order: before.Order}))
}

func read[T any](w *world, job *stages.Job, slot stages.Slot[T]) T {
	value, err := slot.Get(w.Context(), job.Payloads)
	require.NoError(w, err)
	return value
}

// outcome is what one delivery of apply has said.
type outcome struct {
	helmspec.Released
	job     *stages.Job
	applied stages.Applied
	summary string
	err     error
	writes  int64
}

// deliver runs apply, and leaves the status as it is.
func (w *world) deliver(ctx context.Context, job *stages.Job) outcome {
	job = &stages.Job{Run: job.Run, Kind: job.Kind, Namespace: job.Namespace, Name: job.Name, Payloads: stages.NewPayloads(w.content, job.Payloads.Digests)}
	before := w.writes.Load()
	result, err := w.stage.Run(ctx, job)
	o := outcome{job: job, summary: result.Summary, err: err, writes: w.writes.Load() - before}
	o.Released, _ = stages.ReleasedSlot.Get(w.Context(), job.Payloads) // an interrupted delivery has neither
	o.applied, _ = stages.AppliedSlot.Get(w.Context(), job.Payloads)
	return o
}

// fold puts an outcome in the status, which the CRD checks.
func (w *world) fold(o outcome) outcome {
	ready := apimeta.FindStatusCondition(o.Status.Conditions, meta.ReadyCondition)
	require.NotNil(w, ready, "apply: %v", o.err)
	if failure, failed := errors.AsType[*stages.Failure](o.err); ready.Status == metav1.ConditionFalse {
		require.True(w, failed && failure.Reason == ready.Reason, "the error is %v, and Ready %v", o.err, ready)
	} else {
		require.NoError(w, o.err)
	}
	w.object.Status.HelmReleaseStatus = *o.Status.DeepCopy()
	require.NoError(w, plane.Client.Status().Update(w.Context(), w.object))
	return o
}

func (w *world) apply(job *stages.Job) outcome { return w.fold(w.deliver(w.Context(), job)) }

// run is a whole run, with a new render.
func (w *world) run() outcome { return w.apply(w.render()) }

// start delivers a job in the background, and returns a function that waits for its outcome.
func (w *world) start(ctx context.Context, job *stages.Job) func() outcome {
	done := make(chan outcome, 1)
	go func() { done <- w.deliver(ctx, job) }()
	return func() outcome { return <-done }
}

// finalization returns the last job of the HelmRelease, which it deletes.
func (w *world) finalization() *stages.Job {
	require.NoError(w, plane.Client.Delete(w.Context(), w.object))
	require.NoError(w, plane.Client.Get(w.Context(), client.ObjectKeyFromObject(w.object), w.object))
	return w.admit(nil)
}

// did checks the reasons of the actions, and when the next run is due.
func (w *world) did(o outcome, next helmspec.ReleaseNext, reasons ...string) outcome {
	w.Helper()
	var got []string
	for _, action := range o.Actions {
		got = append(got, action.Reason)
	}
	require.Equal(w, reasons, got, "%v\n%+v", o.err, o.Actions)
	require.Equal(w, next, o.Next, "%v", o.err)
	return o
}

// condition returns such as "False UpgradeFailed", or "" for one that is not set.
func (o outcome) condition(kind string) string {
	if found := apimeta.FindStatusCondition(o.Status.Conditions, kind); found != nil {
		return string(found.Status) + " " + found.Reason
	}
	return ""
}

// history returns such as "2 deployed", newest first.
func (o outcome) history() (lines []string) {
	for _, snapshot := range o.Status.History {
		lines = append(lines, fmt.Sprint(snapshot.Version, " ", snapshot.Status))
	}
	return lines
}

// changes returns such as "ConfigMap/app created", for the objects in the namespace.
func (o outcome) changes() (lines []string) {
	for _, action := range o.applied.Actions {
		lines = append(lines, strings.Replace(action.Object, "/"+o.job.Namespace+"/", "/", 1)+" "+action.Action)
	}
	return slices.Sorted(slices.Values(lines))
}

// helmCommand is the real program in the namespace, beside a folder "app" with the chart.
func (w *world) helmCommand(args ...string) *exec.Cmd {
	home := w.TempDir()
	for name, text := range w.chart {
		path := filepath.Join(home, "app", name)
		require.NoError(w, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	}
	command, err := loopback.Command(w.Context(), home, "helm", append([]string{"--kubeconfig", plane.Kubeconfig, "--namespace", w.namespace}, args...)...)
	require.NoError(w, err)
	return command
}

func (w *world) helm(args ...string) string {
	command := w.helmCommand(args...)
	var errs strings.Builder
	command.Stderr = &errs
	output, err := command.Output()
	require.NoError(w, err, errs.String())
	return string(output)
}

// records returns Helm's Secrets in a namespace, as "app.v2 deployed".
func (w *world) records(namespace string) (lines []string) {
	var secrets corev1.SecretList
	require.NoError(w, plane.Client.List(w.Context(), &secrets, client.InNamespace(namespace), client.MatchingLabels{"owner": "helm"}))
	for _, secret := range secrets.Items {
		lines = append(lines, strings.TrimPrefix(secret.Name, "sh.helm.release.v1.")+" "+secret.Labels["status"])
	}
	return lines
}

type memory struct{ values sync.Map }

func (m *memory) Put(_ context.Context, value []byte) (string, error) {
	digest := fmt.Sprintf("%x", sha256.Sum256(value))
	m.values.Store(digest, value)
	return digest, nil
}

func (m *memory) Get(_ context.Context, digest string) ([]byte, error) {
	value, _ := m.values.Load(digest)
	content, _ := value.([]byte)
	return content, nil
}
