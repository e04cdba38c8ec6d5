package dryrun

import (
	"context"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/provenance"
)

// managerOf returns the field manager that applies the run, so that a field it drops shows as removed.
func managerOf(run *provenance.Run) client.FieldOwner {
	if run.IsRelease() {
		return "helm-controller"
	}
	return "kustomize-controller"
}

// asApplied returns a copy of the object, with the metadata that Helm adds to a chart's objects.
func asApplied(o *provenance.Object) *unstructured.Unstructured {
	applied := o.Final.DeepCopy()
	run := o.Run()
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

// inventoryOf reads the inventory of a Kustomization or HelmRelease, which both store in the same form.
func inventoryOf(ctx context.Context, cluster client.Client, applier owner) ([]kustomizev1.ResourceRef, *api.Masking, error) {
	live, err := read(ctx, cluster, applier.kind, applier.ObjectKey)
	if live == nil {
		return nil, nil, err
	}
	var status struct {
		Inventory kustomizev1.ResourceInventory `json:"inventory"`
		Masking   *api.Masking                  `json:"masking"`
	}
	fields, _, _ := unstructured.NestedMap(live.Object, "status")
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status)
	return status.Inventory.Entries, status.Masking, err
}

// owner names a Kustomization or HelmRelease.
type owner struct {
	kind schema.GroupVersionKind
	client.ObjectKey
}

func (o owner) exists() bool { return o.Namespace != "" && o.Name != "" }

// applierOf returns the run's own Kustomization or HelmRelease.
func applierOf(run *provenance.Run) owner {
	namespace, name, _ := strings.Cut(run.Name, "/")
	key := client.ObjectKey{Namespace: namespace, Name: name}
	if run.IsRelease() {
		return owner{helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind), key}
	}
	return owner{kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), key}
}

// ownersOf returns the owners that an object's labels name. An object that has moved between a
// Kustomization and a HelmRelease has the labels of both.
func ownersOf(object map[string]any) (found []owner) {
	labels := (&unstructured.Unstructured{Object: object}).GetLabels()
	for _, kind := range []schema.GroupVersionKind{kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)} {
		if labelled := (owner{kind, client.ObjectKey{Namespace: labels[kind.Group+"/namespace"], Name: labels[kind.Group+"/name"]}}); labelled.exists() {
			found = append(found, labelled)
		}
	}
	return found
}
