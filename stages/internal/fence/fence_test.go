package fence

import (
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/install"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/test/kit/controlplane"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func TestAChangedSpecStopsOnlyAFinalization(t *testing.T) {
	suite.NeedsPrograms(t)
	plane, err := controlplane.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, plane.Stop()) })
	ctx, cluster := t.Context(), plane.Client
	_, err = install.CRDs(ctx, cluster, false)
	require.NoError(t, err)

	job := &stages.Job{Run: "1-admitted", Namespace: "default", Name: "app"}
	owner := &api.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name, Finalizers: []string{kustomizev1.KustomizationFinalizer}}}
	owner.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: "GitRepository", Name: "repo"}
	require.NoError(t, cluster.Create(ctx, owner))
	owner.Status.AdmittedRun, owner.Status.Inventory = job.Run, &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	require.NoError(t, cluster.Status().Update(ctx, owner))
	admitThenChangeTo := func(policy string) *Writer {
		require.NoError(t, cluster.Get(ctx, client.ObjectKeyFromObject(owner), owner))
		writer := NewWriter(cluster, cluster, job, owner.DeepCopy())
		owner.Spec.DeletionPolicy = policy
		require.NoError(t, cluster.Update(ctx, owner))
		return writer
	}

	require.NoError(t, apply(t, admitThenChangeTo(kustomizev1.DeletionPolicyDelete), "workload", "running"))

	require.NoError(t, cluster.Delete(ctx, owner))
	finalizing, live := admitThenChangeTo(kustomizev1.DeletionPolicyOrphan), configMap("workload", "")
	require.NoError(t, finalizing.Get(ctx, client.ObjectKeyFromObject(live), live))
	require.ErrorIs(t, finalizing.Delete(ctx, live), stages.ErrSuperseded)
	require.Equal(t, "running", read(t, cluster, "workload"))
}
