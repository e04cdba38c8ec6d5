package apply_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/apply"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestARepair(t *testing.T) {
	plane := startPlane(t)
	targets, err := target.NewResolver(plane.Config, target.Options{})
	must(t, err)
	stage := &apply.Stage{Targets: targets}
	asRepair := func(job *stages.Job) *stages.Job {
		owner, err := stages.OwnerSlot.Get(t.Context(), job.Payloads)
		must(t, err)
		owner.Repairs = job.Run
		must(t, stages.OwnerSlot.Put(t.Context(), job.Payloads, owner))
		must(t, stages.SpecSlot.Put(t.Context(), job.Payloads, stages.Spec{}))
		job.Run = "2-repair"
		return job
	}

	t.Run("replaces nothing by force", func(t *testing.T) {
		live := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "frozen"}, Immutable: new(true), Data: map[string]string{"a": "hand"}}
		must(t, plane.Client.Create(t.Context(), live))
		_, job := admit(t, plane.Client, `{apiVersion: v1, kind: ConfigMap, data: {a: git},
  metadata: {name: frozen, namespace: default, annotations: {kustomize.toolkit.fluxcd.io/force: enabled}}}`)
		_, err := stage.Run(t.Context(), asRepair(job))
		require.ErrorContains(t, err, "immutable")
		after := &corev1.ConfigMap{}
		must(t, plane.Client.Get(t.Context(), client.ObjectKeyFromObject(live), after))
		require.Equal(t, live.UID, after.UID)
	})
	t.Run("leaves an object to its new owner", func(t *testing.T) {
		for name, group := range map[string]string{"moved": "kustomize", "released": "helm"} {
			labels := map[string]string{group + ".toolkit.fluxcd.io/name": "other", group + ".toolkit.fluxcd.io/namespace": "default"}
			must(t, plane.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: labels}}))
			_, job := admit(t, plane.Client, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+", namespace: default}, data: {a: git}}")
			result, err := stage.Run(t.Context(), asRepair(job))
			must(t, err)
			require.Contains(t, result.Summary, "1 skipped")
		}
	})
	t.Run("writes nothing once another run is admitted", func(t *testing.T) {
		owner, job := admit(t, plane.Client, "{apiVersion: v1, kind: ConfigMap, metadata: {name: late, namespace: default}}")
		owner.Status.AdmittedRun = "3-newer"
		must(t, plane.Client.Status().Update(t.Context(), owner))
		_, err := stage.Run(t.Context(), asRepair(job))
		require.ErrorIs(t, err, stages.ErrSuperseded)
	})
}

// startPlane returns an API server with Sluice's CRDs.
func startPlane(t *testing.T) *controlplane.ControlPlane {
	t.Helper()
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, plane.Stop()) })
	_, err = install.CRDs(t.Context(), plane.Client, false)
	must(t, err)
	return plane
}
