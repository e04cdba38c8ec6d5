package preview

import (
	"cmp"
	"fmt"
	"path"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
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

// node is a Flux Kustomization or a HelmRelease in the tree, or the folder at its top.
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
	// incomplete means that the tree has not rendered all of the node's inputs so far.
	incomplete bool
	skipped    bool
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
	if n.isRelease() || n.member != nil {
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
	spec := &n.inputs.spec.Kustomization
	return kubeobj.ObjectName(spec.SourceRef.Kind, cmp.Or(spec.SourceRef.Namespace, n.key.Namespace), spec.SourceRef.Name) + path.Clean("/"+spec.Path)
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

func (n *node) note(code stages.Code, pointer, format string, args ...any) {
	n.notes = append(n.notes, n.newNote(code, pointer, format, args...))
}

func (n *node) newNote(code stages.Code, pointer, format string, args ...any) stages.Finding {
	note := stages.Finding{Code: code, Severity: stages.Note, At: n.at(pointer), Message: fmt.Sprintf(format, args...)}
	if code == stages.RunSkipped && n.isRelease() {
		note.Title = "a HelmRelease is skipped"
	}
	return note
}

func (n *node) isRelease() bool { return n.key.Kind == helmv2.HelmReleaseKind }
