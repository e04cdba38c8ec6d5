package prune

import (
	"encoding/json"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// ID identifies an object in an inventory.
type ID = cliobject.ObjMetadata

// Render summarizes a Kustomization's complete render.
type Render struct {
	// RunStart has the sequence of the event that brought the render to the gate.
	RunStart
	// Generation is that of the spec that was rendered.
	Generation int64

	// key is the [renderKey] of that spec.
	key     string
	objects idSet
	// unplaced are the objects that are written with no namespace.
	unplaced idSet
	// passive are the objects that apply never overwrites, so they cannot be fought over.
	passive idSet
	// children has the [renderKey] of each Kustomization in the render.
	children map[types.NamespacedName]string
}

// Summarize returns the summary of the objects that k rendered, with the spec that it had then. The caller fills in RunStart.
func Summarize(k *api.Kustomization, objects kubeobj.Objects) Render {
	render := Render{Generation: k.Generation, key: renderKey(k), objects: idSet{}, unplaced: idSet{}, passive: idSet{}, children: map[types.NamespacedName]string{}}
	for _, object := range objects {
		render.objects.add(object)
		if object.GetNamespace() == "" {
			render.unplaced.add(object)
		}
		if kubeobj.SkippedBy(object, true) != "" {
			render.passive.add(object)
		}
		var child api.Kustomization
		if kubeobj.IsFluxKustomization(object) && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &child) == nil {
			render.children[keyOf(&child)] = renderKey(&child)
		}
	}
	return render
}

// hasOnlyInNamespace reports whether the render has an id with no namespace only if its kind has none: see [idSet.add].
func (r *Render) hasOnlyInNamespace(id ID) bool {
	return id.Namespace == "" && r.objects[id] && !r.unplaced[id]
}

type idSet map[ID]bool

// add also adds the object without its namespace. A render can give a namespace
// to a kind that has none, and the API server then drops the namespace.
func (s idSet) add(object *unstructured.Unstructured) {
	id := cliobject.UnstructuredToObjMetadata(object)
	s[id] = true
	id.Namespace = ""
	s[id] = true
}

// renderKey is the part of a spec that decides which objects it renders, and where.
// It leaves out every field that the API server gives a default.
func renderKey(k *api.Kustomization) string {
	spec := k.Spec
	deciding := api.KustomizationSpec{Patches: spec.Patches, KustomizationSpec: kustomizev1.KustomizationSpec{
		SourceRef:       spec.SourceRef,
		Path:            spec.Path,
		Components:      spec.Components,
		TargetNamespace: spec.TargetNamespace,
		NamePrefix:      spec.NamePrefix,
		NameSuffix:      spec.NameSuffix,
	}}
	if spec.PostBuild != nil {
		deciding.PostBuild = &kustomizev1.PostBuild{Substitute: spec.PostBuild.Substitute, SubstituteFrom: spec.PostBuild.SubstituteFrom}
	}
	encoded, _ := json.Marshal(deciding) // it holds only strings
	return clusterOf(k).String() + " " + string(encoded)
}
