// Package holdmark annotates an object whose deletion is held, so that Flux would not delete it either.
//
// The annotation has a field manager of its own, so it can be taken back without touching one that Git or a person has set.
package holdmark

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const fieldManager = "sluice-hold"

// IsSet reports whether the object is marked.
func IsSet(live metav1.Object) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager })
}

// Has reports whether the object is marked with that annotation.
func Has(live metav1.Object, key string) bool { return kubeobj.IsAnnotatedBy(live, fieldManager, key) }

// Without returns an object as it would be without the mark, and leaves live as it is. The mark is for Flux, and keeps Sluice from nothing.
func Without(live *unstructured.Unstructured) *unstructured.Unstructured {
	if !IsSet(live) {
		return live
	}
	unmarked := live.DeepCopy()
	for key := range live.GetAnnotations() {
		if Has(live, key) {
			unstructured.RemoveNestedField(unmarked.Object, "metadata", "annotations", key)
		}
	}
	return unmarked
}

// Set marks live with an annotation. Live becomes what the API server then has.
func Set(ctx context.Context, writer client.Writer, live client.Object, key, value string) error {
	return apply(ctx, writer, live, map[string]string{key: value})
}

// Remove takes the mark back.
func Remove(ctx context.Context, writer client.Writer, live client.Object) error {
	return apply(ctx, writer, live, nil)
}

func apply(ctx context.Context, writer client.Writer, live client.Object, annotations map[string]string) error {
	mark := &unstructured.Unstructured{}
	mark.SetGroupVersionKind(live.GetObjectKind().GroupVersionKind())
	mark.SetNamespace(live.GetNamespace())
	mark.SetName(live.GetName())
	mark.SetUID(live.GetUID()) // so that an object that has gone is not created
	mark.SetAnnotations(annotations)
	encoded, err := mark.MarshalJSON()
	if err != nil {
		return err
	}
	return writer.Patch(ctx, live, client.RawPatch(types.ApplyPatchType, encoded), client.FieldOwner(fieldManager), client.ForceOwnership)
}
