package live_test

import (
	"context"
	"errors"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/stages/live"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

const (
	setLevel        = "- {op: replace, path: /data/level, value: debug}"
	appendFinalizer = "- {op: add, path: /metadata/finalizers/-, value: example.com/second}"
)

// memory is content in which each value is its own digest.
type memory struct{}

func (memory) Put(_ context.Context, value []byte) (string, error) { return string(value), nil }

func (memory) Get(_ context.Context, digest string) ([]byte, error) { return []byte(digest), nil }

// fixture is a Kustomization and the ConfigMap that it patches. It plays the controller.
type fixture struct {
	*testing.T
	cluster client.Client
	targets *target.Resolver
	owner   *api.Kustomization
	object  *corev1.ConfigMap
	strict  bool
	// claims are what the last run has left in the log.
	claims []stages.Claim
}

func newFixture(t *testing.T, cluster client.Client, targets *target.Resolver) *fixture {
	f := &fixture{T: t, cluster: cluster, targets: targets}
	f.object = &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "settings-", Finalizers: []string{"example.com/first"}},
		Data:       map[string]string{"level": "info"},
	}
	require.NoError(t, cluster.Create(t.Context(), f.object))
	f.owner = &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "app-"}}
	f.owner.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: "GitRepository", Name: "repo"}
	require.NoError(t, cluster.Create(t.Context(), f.owner))
	f.admit("1-run")
	return f
}

func (f *fixture) admit(run string) {
	f.owner.Status.AdmittedRun = run
	f.owner.Status.Inventory = &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	require.NoError(f, f.cluster.Status().Update(f.Context(), f.owner))
}

// job returns the admitted run, with live patches that target the ConfigMap.
func (f *fixture) job(patches ...string) *stages.Job {
	spec := stages.Spec{}
	spec.Kustomization.StrictPatches = f.strict
	texts := map[int]string{}
	for i, text := range patches {
		selector := &kustomize.Selector{Kind: "ConfigMap", Namespace: "default", Name: f.object.Name}
		spec.Kustomization.Patches = append(spec.Kustomization.Patches, api.Patch{Patch: kustomize.Patch{Patch: text, Target: selector}, Live: true})
		texts[i] = text
	}
	job := &stages.Job{Run: f.owner.Status.AdmittedRun, Namespace: "default", Name: f.owner.Name, Payloads: stages.NewPayloads(memory{}, nil)}
	require.NoError(f, errors.Join(
		stages.OwnerSlot.Put(f.Context(), job.Payloads, stages.Owner{UID: f.owner.UID, Generation: f.owner.Generation}),
		stages.SpecSlot.Put(f.Context(), job.Payloads, spec),
		stages.LiveTextsSlot.Put(f.Context(), job.Payloads, texts),
		stages.ClaimsSlot.Put(f.Context(), job.Payloads, f.claims),
	))
	return job
}

func (f *fixture) plan(job *stages.Job) error {
	_, err := live.Plan{Targets: f.targets}.Run(f.Context(), job)
	return err
}

// run plans and writes, and returns the summary of the write.
func (f *fixture) run(job *stages.Job) string {
	require.NoError(f, f.plan(job))
	result, err := live.Write{Targets: f.targets}.Run(f.Context(), job)
	require.NoError(f, err)
	f.claims, err = stages.ClaimsSlot.Get(f.Context(), job.Payloads)
	require.NoError(f, err)
	return result.Summary
}

func (f *fixture) read() *corev1.ConfigMap {
	object := &corev1.ConfigMap{}
	require.NoError(f, f.cluster.Get(f.Context(), client.ObjectKeyFromObject(f.object), object))
	return object
}

func (f *fixture) edit(key, value string) {
	object := f.read()
	object.Data[key] = value
	require.NoError(f, f.cluster.Update(f.Context(), object))
}

func TestLivePatches(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	_, err = install.CRDs(t.Context(), plane.Client, false)
	require.NoError(t, err)
	targets, err := target.NewResolver(plane.Config, target.Options{})
	require.NoError(t, err)

	t.Run("the plan writes nothing", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		require.NoError(t, f.plan(f.job(setLevel)))
		require.Equal(t, f.object.ResourceVersion, f.read().ResourceVersion)
	})
	t.Run("a patch is written once, and again after drift", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		require.Equal(t, "1 patched, 0 restored", f.run(f.job(setLevel, appendFinalizer)))
		require.Equal(t, "0 patched, 0 restored", f.run(f.job(setLevel, appendFinalizer)))
		f.edit("level", "error")
		require.Equal(t, "1 patched, 0 restored", f.run(f.job(setLevel, appendFinalizer)))
		require.Equal(t, "debug", f.read().Data["level"])
		require.Equal(t, []string{"example.com/first", "example.com/second"}, f.read().Finalizers)
	})
	t.Run("a removed patch is undone, and other edits stay", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		f.run(f.job(setLevel))
		f.edit("theirs", "kept")
		require.Equal(t, "0 patched, 1 restored", f.run(f.job()))
		require.Equal(t, map[string]string{"level": "info", "theirs": "kept"}, f.read().Data)
		require.Empty(t, f.claims)
		for _, entry := range f.read().ManagedFields {
			require.NotContains(t, entry.Manager, "sluice-live")
		}
	})
	t.Run("an edit between the plan and the write stays", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		job := f.job(setLevel)
		require.NoError(t, f.plan(job))
		f.edit("theirs", "kept")
		_, err := live.Write{Targets: targets}.Run(t.Context(), job)
		require.NoError(t, err)
		require.Equal(t, map[string]string{"level": "debug", "theirs": "kept"}, f.read().Data)
	})
	t.Run("a superseded run writes nothing", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		job := f.job(setLevel)
		require.NoError(t, f.plan(job))
		f.admit("2-newer")
		_, err := live.Write{Targets: targets}.Run(t.Context(), job)
		require.ErrorIs(t, err, stages.ErrSuperseded)
		require.Equal(t, "info", f.read().Data["level"])
	})
	t.Run("an append is not repeated when its record is lost", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		f.run(f.job(appendFinalizer))
		f.claims = nil
		job := f.job(appendFinalizer)
		require.Equal(t, "0 patched, 0 restored", f.run(job))
		require.Len(t, f.read().Finalizers, 2)
		trace, err := stages.TraceSlot(stages.LivePlan).Get(t.Context(), job.Payloads)
		require.NoError(t, err)
		require.Len(t, trace.Findings, 1)
		require.Equal(t, stages.LiveValuesLost, trace.Findings[0].Code)
	})
	t.Run("a patch that the server refuses fails the plan", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		err := f.plan(f.job("- {op: add, path: /unknown, value: x}"))
		require.ErrorAs(t, err, new(*stages.Failure))
		require.ErrorContains(t, err, "live patch of ConfigMap/default/"+f.object.Name)
	})
	t.Run("a strict patch does not match an object that the Kustomization renders", func(t *testing.T) {
		f := newFixture(t, plane.Client, targets)
		f.strict = true
		f.object.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": f.owner.Name, "kustomize.toolkit.fluxcd.io/namespace": "default"}
		require.NoError(t, plane.Client.Update(t.Context(), f.object))
		failure, ok := errors.AsType[*stages.Failure](f.plan(f.job(setLevel)))
		require.True(t, ok)
		require.Equal(t, stages.UnmatchedReason, failure.Reason)
	})
}
