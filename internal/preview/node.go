package preview

import (
	"cmp"
	"fmt"
	"path"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// fluxNamespace is where the flux command puts an object that names no namespace.
const fluxNamespace = "flux-system"

// node is a Flux Kustomization, a HelmRelease or a ResourceSet in the tree, or the folder at its top.
type node struct {
	key    bus.Key
	parent *node
	// declared is nil for the folder. For a Fleet's member, it is the Fleet.
	declared *provenance.Object
	member   *api.Kustomization

	dependsOn  []api.Dependency
	kubeConfig *meta.KubeConfigReference
	// releaseSpec is set for a HelmRelease.
	releaseSpec *api.HelmReleaseSpec

	inputs inputs
	// undecodable marks a HelmRelease whose spec cannot be decoded because it holds a variable.
	undecodable bool
	// lacksValues marks a HelmRelease that is rendered without some of its valuesFrom.
	lacksValues bool
	// lacks has the kinds of the node's inputs that the tree has not rendered so far.
	lacks   []string
	skipped bool
	// unreached means that a change cannot affect the node, so that it need not be rendered.
	unreached bool
	// problem fails the run without a render.
	problem string
	notes   []stages.Finding
	// fleetNotes are about the Fleets that the node renders.
	fleetNotes []stages.Finding
}

func (w *walk) newChild(parent *node, object *provenance.Object) *node {
	child := &node{parent: parent, declared: object, key: bus.Key{
		Cluster:   w.destination(parent),
		Kind:      object.Final.GetKind(),
		Namespace: cmp.Or(object.Namespace(), fluxNamespace),
		Name:      object.Final.GetName(),
	}}
	child.decode()
	return child
}

func (n *node) name() string {
	if n.declared == nil {
		return Checkout
	}
	return n.key.Namespace + "/" + n.key.Name
}

func (n *node) label() string { return n.newRun().Label() }

// sourcePointer returns the field that says where the node's files come from.
func (n *node) sourcePointer() string {
	switch release := n.inputs.spec.Release; {
	case release == nil:
		return "/spec/sourceRef"
	case release.Spec.ChartRef != nil:
		return "/spec/chartRef"
	}
	return "/spec/chart"
}

func (n *node) depth() int {
	if n.parent == nil {
		return 0
	}
	return n.parent.depth() + 1
}

// isRecursive reports whether a Kustomization has the source and the path of one above it.
func (n *node) isRecursive() bool {
	if !n.isKustomization() {
		return false
	}
	for above := n.parent; above != nil; above = above.parent {
		if above.declared != nil && above.folder() == n.folder() {
			return true
		}
	}
	return false
}

// folder names what a Kustomization renders.
func (n *node) folder() string {
	return n.sourceKey().String() + "/" + n.path()
}

// at returns where a field of the Kustomization was written.
func (n *node) at(pointer string) stages.Position {
	if n.declared == nil {
		return stages.Position{}
	}
	origins := n.origins("")
	return cmp.Or(origins[pointer].At, origins[""].At)
}

// origins returns where the fields of the spec were written, for a run with the named source.
func (n *node) origins(source string) stages.Origins {
	if n.member != nil {
		return rollout.Origins(n.member, n.declared, source)
	}
	return n.declared.Origins(source)
}

// errorAt returns the text of err, after the position of a field if that is known.
func (n *node) errorAt(pointer string, err error) string {
	if at := n.at(pointer); at.File != "" {
		return fmt.Sprintf("%s: %s", at, err)
	}
	return err.Error()
}

// skip marks the node as one that cannot be rendered here. Remedy says how to have it rendered, in words that other nodes can share.
func (n *node) skip(pointer, remedy, format string, args ...any) {
	n.skipped = true
	n.notes = append(n.notes, n.skipNote(pointer, remedy, format, args...))
}

func (n *node) skipNote(pointer, remedy, format string, args ...any) stages.Finding {
	note := n.newNote(stages.RunSkipped, pointer, format, args...)
	note.Title = "a " + n.newRun().OwnerKind() + " is skipped"
	note.Fix = remedy
	return note
}

func (n *node) note(code stages.Code, pointer, format string, args ...any) {
	n.notes = append(n.notes, n.newNote(code, pointer, format, args...))
}

func (n *node) newNote(code stages.Code, pointer, format string, args ...any) stages.Finding {
	return stages.Finding{Code: code, Severity: stages.Note, At: n.at(pointer), Message: fmt.Sprintf(format, args...)}
}

func (n *node) isRelease() bool { return n.key.Kind == helmv2.HelmReleaseKind }

func (n *node) isResourceSet() bool { return n.key.Kind == kubeobj.ResourceSetKind }

// isKustomization is false of a Fleet's member, which no file declares.
func (n *node) isKustomization() bool {
	return n.key.Kind == kustomizev1.KustomizationKind && n.member == nil
}

// path returns spec.path as a path of the source's tree.
func (n *node) path() string { return path.Join(".", path.Clean("/"+n.inputs.spec.Kustomization.Path)) }

// sourceKey returns the object of spec.sourceRef.
func (n *node) sourceKey() objectKey {
	reference := n.inputs.spec.Kustomization.SourceRef
	return objectKey{n.key.Cluster, reference.Kind, cmp.Or(reference.Namespace, n.key.Namespace), reference.Name}
}
