package dryrun

import (
	"context"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// managerOf returns the field manager that applies the run, so that a field it drops shows as removed.
func managerOf(run *provenance.Run) client.FieldOwner {
	if run.IsRelease() {
		return "helm-controller"
	}
	return "kustomize-controller"
}

// asApplied returns a copy of the object, with what Helm adds to a chart's at install.
func asApplied(o *provenance.Object) *unstructured.Unstructured {
	applied, run := o.Final.DeepCopy(), o.Run()
	if !run.IsRelease() {
		return applied
	}
	applied.SetNamespace(o.Namespace())
	// The dry run reports metadata that is malformed.
	_ = unstructured.SetNestedField(applied.Object, "Helm", "metadata", "labels", "app.kubernetes.io/managed-by")
	_ = unstructured.SetNestedField(applied.Object, run.ReleaseName(), "metadata", "annotations", "meta.helm.sh/release-name")
	_ = unstructured.SetNestedField(applied.Object, run.ReleaseNamespace(), "metadata", "annotations", "meta.helm.sh/release-namespace")
	return applied
}

// inventoryOf reads the inventory of a Kustomization or HelmRelease, which have it in the same form.
func inventoryOf(ctx context.Context, cluster client.Client, applier owner) ([]kustomizev1.ResourceRef, error) {
	live, err := read(ctx, cluster, applier.kind, applier.ObjectKey)
	if live == nil {
		return nil, err
	}
	var inventory kustomizev1.ResourceInventory
	fields, _, _ := unstructured.NestedMap(live.Object, "status", "inventory")
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &inventory)
	return inventory.Entries, err
}
