package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// reapply writes the deployed revision's form of the objects that a Kustomization has left to the release. The
// Kustomization kept its own form in place for as long as it rendered them. This makes no revision.
func (r *reconciliation) reapply(ctx context.Context) error {
	if len(r.clearance.Reapply) == 0 {
		return nil
	}
	deployed := r.store.last()
	objects, err := r.objectsOf(deployed)
	if err != nil {
		return err
	}
	for _, listed := range objects {
		if !slices.Contains(r.clearance.Reapply, object.UnstructuredToObjMetadata(listed).String()) {
			continue
		}
		before, err := r.cluster.versionOf(ctx, listed)
		if err == nil {
			addHelmMetadata(listed, deployed)
			err = r.cluster.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(listed), client.FieldOwner(fieldManager), client.ForceOwnership)
		}
		if err != nil {
			return stages.Fail(uncorrectedReason, fmt.Errorf("taking over %s: %s", r.redact(kubeobj.NameOf(listed)), r.redact(err.Error())))
		}
		r.recordWrite(listed, before, listed.GetResourceVersion())
	}
	return nil
}

// addHelmMetadata adds what Helm adds to an object as it applies it.
func addHelmMetadata(listed *unstructured.Unstructured, of *revision) {
	listed.SetLabels(labels.Merge(listed.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
	listed.SetAnnotations(labels.Merge(listed.GetAnnotations(), labels.Set{releaseNameAnnotation: of.Name, releaseNamespaceAnnotation: of.Namespace}))
}
