package controller

import (
	"context"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// DeletedWith names the CRD or the namespace whose deletion took a deleted object along, or returns "".
// Nobody asked for that object's deletion, so it must delete nothing in turn.
func (e *Env) DeletedWith(ctx context.Context, object client.Object) (string, error) {
	kind, err := e.Client.GroupVersionKindFor(object)
	if err != nil {
		return "", err
	}
	mapping, err := e.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return "", err
	}
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	crd.Name = mapping.Resource.GroupResource().String()
	namespace := MetadataOf("Namespace")
	namespace.Name = object.GetNamespace()
	for _, container := range []*metav1.PartialObjectMetadata{crd, namespace} {
		name := "the " + container.Kind + " " + container.Name
		if err := e.Live.Get(ctx, client.ObjectKeyFromObject(container), container); err != nil {
			return "", err
		}
		if !IsDeleted(container) || object.GetDeletionTimestamp().Before(container.DeletionTimestamp) {
			continue
		}
		// The times have only seconds, and one prune deletes a tenant's objects and then its namespace.
		if pruned, err := e.wasPruned(ctx, object, kind.GroupKind()); pruned || err != nil {
			return "", err
		}
		return name, nil
	}
	return "", nil
}

// wasPruned reports whether the last apply of the object's parent was cleared to delete the object.
func (e *Env) wasPruned(ctx context.Context, object client.Object, kind schema.GroupKind) (bool, error) {
	parent, found := kubeobj.ParentOf(object)
	if !found {
		return false, nil
	}
	gate, err := e.Engine.Log.LastCallFor(ctx, e.RunKeyOf(ctx, Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: parent}), string(stages.Apply))
	if err != nil {
		return false, err
	}
	clearance, _, err := Payload(ctx, e.RunOf(gate), stages.ClearanceSlot)
	id := prune.ID{GroupKind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
	return slices.Contains(clearance.Delete, id.String()), err
}

// EmitLeftInPlace says that an object, which goes with what [Env.DeletedWith] named, leaves what it manages.
// A namespace that is being deleted takes no new Events, so the Event is also recorded for the namespace itself.
func (e *Env) EmitLeftInPlace(object client.Object, deletedWith, left string) {
	kind, _ := e.Client.GroupVersionKindFor(object)
	message := fmt.Sprintf("%s goes only because %s is deleted, so %s stay in place", kubeobj.ObjectName(kind.Kind, object.GetNamespace(), object.GetName()), deletedWith, left)
	e.Options.Events.Event(object, corev1.EventTypeWarning, api.LeftInPlaceReason, message)
	e.Options.Events.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: object.GetNamespace()}, corev1.EventTypeWarning, api.LeftInPlaceReason, message)
}
