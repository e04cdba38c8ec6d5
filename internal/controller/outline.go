package controller

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/store"
)

// cachedOutlines is above the number of Kustomizations that one source is likely to have.
const cachedOutlines = 8192

// outline is what others need to know of a Kustomization's last complete render.
type outline struct {
	// entry is the event that brought the render to the gate.
	entry store.Entry
	owner stages.Owner
	ids   idSet
	// passive are those of ids that it never overwrites, so they cannot be fought over.
	passive idSet
	// children has the [shapeOf] of each Kustomization in the render.
	children map[client.ObjectKey]string
}

// idSet holds rendered objects. A render can give a namespace to a kind that has
// none, and the API server drops it, so each is also found without its namespace.
type idSet map[object.ObjMetadata]bool

func idsOf(objects kubeobj.Objects) idSet {
	ids := make(idSet, 2*len(objects))
	for _, rendered := range objects {
		id := object.UnstructuredToObjMetadata(rendered)
		ids[id], ids[withoutNamespace(id)] = true, true
	}
	return ids
}

func withoutNamespace(id object.ObjMetadata) object.ObjMetadata {
	id.Namespace = ""
	return id
}

func nameOf(id object.ObjMetadata) string {
	return kubeobj.ObjectName(id.GroupKind.Kind, id.Namespace, id.Name)
}

// inventoryOf leaves out entries that do not parse. They are never deleted.
func inventoryOf(k *api.Kustomization) (ids []object.ObjMetadata) {
	if k.Status.Inventory == nil {
		return nil
	}
	for _, entry := range k.Status.Inventory.Entries {
		if id, err := object.ParseObjMetadata(entry.ID); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// outlineOf returns nil if the log has no render of k.
func (c *kustomizations) outlineOf(ctx context.Context, k *api.Kustomization) (*outline, error) {
	entry, err := c.lastRender(ctx, client.ObjectKeyFromObject(k))
	payloads := c.engine.Payloads(entry)
	if err != nil || stages.ObjectsSlot.Digest(payloads) == "" {
		return nil, err
	}
	key := stages.OwnerSlot.Digest(payloads) + stages.ObjectsSlot.Digest(payloads)
	cached, _ := c.outlines.Get(key)
	read, known := cached.(outline)
	if !known {
		if read, err = readOutline(ctx, payloads); store.Lost(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		c.outlines.Add(key, read)
	}
	if read.entry = entry; read.owner.UID != k.UID {
		return nil, nil
	}
	return &read, nil
}

func readOutline(ctx context.Context, payloads *stages.Payloads) (outline, error) {
	owner, ownerErr := stages.OwnerSlot.Get(ctx, payloads)
	objects, objectsErr := stages.ObjectsSlot.Get(ctx, payloads)
	read := outlineFrom(objects)
	read.owner = owner
	return read, errors.Join(ownerErr, objectsErr)
}

func outlineFrom(objects kubeobj.Objects) outline {
	read := outline{ids: idsOf(objects), children: map[client.ObjectKey]string{}}
	read.passive = idsOf(slices.DeleteFunc(slices.Clone(objects), overwrites))
	for _, rendered := range objects {
		var child api.Kustomization
		if kubeobj.IsFluxKustomization(rendered) && runtime.DefaultUnstructuredConverter.FromUnstructured(rendered.Object, &child) == nil {
			read.children[client.ObjectKeyFromObject(&child)] = shapeOf(&child)
		}
	}
	return read
}

func overwrites(rendered *unstructured.Unstructured) bool {
	const key = "kustomize.toolkit.fluxcd.io/ssa"
	return !ssautil.AnyInMetadata(rendered, map[string]string{key: kustomizev1.IfNotPresentValue}) &&
		!ssautil.AnyInMetadata(rendered, map[string]string{key: kustomizev1.IgnoreValue})
}

// shapeOf is the part of a spec that decides which objects it renders, and where.
// It leaves out all that the API server gives a default.
func shapeOf(k *api.Kustomization) string {
	spec := k.Spec
	shape := api.KustomizationSpec{Patches: spec.Patches, KustomizationSpec: kustomizev1.KustomizationSpec{
		SourceRef: spec.SourceRef, Path: spec.Path, Components: spec.Components,
		TargetNamespace: spec.TargetNamespace, NamePrefix: spec.NamePrefix, NameSuffix: spec.NameSuffix,
	}}
	if spec.PostBuild != nil {
		shape.PostBuild = &kustomizev1.PostBuild{Substitute: spec.PostBuild.Substitute, SubstituteFrom: spec.PostBuild.SubstituteFrom}
	}
	encoded, _ := json.Marshal(shape) // it holds only strings
	return clusterOf(k) + " " + string(encoded)
}

// clusterOf names the cluster that k applies to, as far as its spec tells: "" is the local one.
func clusterOf(k *api.Kustomization) string {
	switch config := k.Spec.KubeConfig; {
	case config == nil:
		return ""
	case config.SecretRef != nil:
		return kubeobj.ObjectName("Secret", k.Namespace, config.SecretRef.Name) + "/" + config.SecretRef.Key
	case config.ConfigMapRef != nil:
		return kubeobj.ObjectName("ConfigMap", k.Namespace, config.ConfigMapRef.Name)
	}
	return "unknown"
}

func shareSource(a, b *api.Kustomization) bool {
	return a.Spec.SourceRef.Kind == b.Spec.SourceRef.Kind && sourceOf(a) == sourceOf(b)
}

// inStep reports whether two Kustomizations get each revision at the same time.
func inStep(a, b *api.Kustomization) bool {
	return shareSource(a, b) && a.Spec.Member == nil && b.Spec.Member == nil
}

func namespacedName(k *api.Kustomization) string { return client.ObjectKeyFromObject(k).String() }
