package preview

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// fluxNamespace is where the flux command puts an object that names no namespace.
const fluxNamespace = "flux-system"

// embeddedType matches the Go types in a decoding error's path of fields.
var embeddedType = regexp.MustCompile(`\.[A-Z]\w*`)

// node is a Flux Kustomization or a HelmRelease in the tree, or the folder at its top.
type node struct {
	key    bus.Key
	parent *node
	// declared is nil for the folder. For a member, which a Fleet makes, it is that Fleet.
	declared *provenance.Object
	member   *api.Kustomization

	dependsOn  []api.Dependency
	kubeConfig *meta.KubeConfigReference

	inputs inputs
	// undecided marks a HelmRelease whose spec cannot be read for a variable in it, and lacksValues one with values that are not to be had.
	undecided, lacksValues bool
	// guessed says that the tree has not given all the inputs, so far.
	guessed bool
	skipped bool
	// problem fails the run without a render.
	problem string
	notes   []stages.Finding
	// fleetNotes are about the Fleets that it renders.
	fleetNotes []stages.Finding
}

func newChild(parent *node, object *provenance.Object) *node {
	child := &node{parent: parent, declared: object, key: bus.Key{
		Cluster:   parent.destination(),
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

// chainFrom names the nodes from the ancestor with key down to n, if there is one.
func (n *node) chainFrom(key bus.Key) []string {
	var chain []string
	for above := n; above != nil; above = above.parent {
		if chain = append(chain, above.name()); above.key == key {
			slices.Reverse(chain)
			return chain
		}
	}
	return nil
}

// destination names the cluster that the node's objects go to.
func (n *node) destination() string {
	switch remote := n.kubeConfig; {
	case n.member != nil:
		return n.key.Namespace + "/" + n.member.Spec.Member.Cluster // as in the log
	case remote != nil && remote.SecretRef != nil:
		return n.key.Namespace + "/" + remote.SecretRef.Name
	case remote != nil && remote.ConfigMapRef != nil:
		return n.key.Namespace + "/" + remote.ConfigMapRef.Name
	}
	return n.key.Cluster
}

func (n *node) dependencies() []bus.Key {
	var keys []bus.Key
	for _, dependency := range n.dependsOn {
		if dependency.ReadyExpr == "" { // an expression need not wait for Ready
			keys = append(keys, bus.Key{Cluster: n.key.Cluster, Kind: cmp.Or(dependency.Kind, n.key.Kind), Namespace: cmp.Or(dependency.Namespace, n.key.Namespace), Name: dependency.Name})
		}
	}
	return keys
}

// at returns where a field of the Kustomization was written.
func (n *node) at(pointer string) stages.Position {
	if n.declared == nil {
		return stages.Position{}
	}
	origins := n.origins("")
	return cmp.Or(origins[pointer].At, origins[""].At)
}

// origins is for a run whose source is named source.
func (n *node) origins(source string) stages.Origins {
	if n.member != nil {
		return rollout.Origins(n.member, n.declared, source)
	}
	return n.declared.Origins(source)
}

func (n *node) blame(pointer string, err error) string {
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

// decode reads the spec of a Kustomization of any API version, as the API server would.
func (n *node) decode() {
	if n.isRelease() {
		n.decodeRelease()
		return
	}
	fields, _ := n.declared.Final.Object["spec"].(map[string]any)
	fields = maps.Clone(fields)
	dropUnresolvedSettings(fields)
	var spec struct {
		api.KustomizationSpec
		stages.LegacyPatches
	}
	encoded, err := json.Marshal(fields)
	if err == nil {
		err = k8sjson.Unmarshal(encoded, &spec)
	}
	if err = plainTypeError(err); err == nil {
		err = validate(spec.KustomizationSpec)
	}
	if err != nil {
		n.problem = n.blame("", fmt.Errorf("the Kustomization %s is invalid: %w", n.name(), err))
	}
	n.inputs.spec.Kustomization, n.dependsOn, n.kubeConfig = spec.KustomizationSpec, spec.DependsOn, spec.KubeConfig
	if strings.Contains(n.declared.Final.GetAPIVersion(), "beta") {
		n.inputs.spec.Legacy = spec.LegacyPatches
	}
}

// dropUnresolvedSettings takes from a spec what holds a variable, and rendering can do without.
func dropUnresolvedSettings(spec map[string]any) {
	for _, name := range []string{"interval", "retryInterval", "timeout", "prune", "suspend", "wait", "force"} {
		if text, _ := spec[name].(string); unresolved(text) {
			delete(spec, name)
		}
	}
}

// plainTypeError words an error of decoding a spec without Go's types.
func plainTypeError(err error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("spec%s cannot be of type %s", embeddedType.ReplaceAllString("."+strings.TrimPrefix(mistyped.Field, "."), ""), mistyped.Value)
	}
	return err
}

func validate(spec api.KustomizationSpec) error {
	if spec.SourceRef.Kind == "" || spec.SourceRef.Name == "" {
		return errors.New("spec.sourceRef needs a kind and a name")
	}
	for i, patch := range spec.Patches {
		if patch.After != "" && patch.After != api.AfterNamespace {
			return fmt.Errorf("spec.patches[%d].after can only be %q, not %q", i, api.AfterNamespace, patch.After)
		}
	}
	return nil
}

// unresolved reports whether text holds a variable that was left as written.
func unresolved(text string) bool { return strings.Contains(text, "${") }

// resolve works out the inputs of n from what the tree has rendered so far.
func (w *walk) resolve(n *node, known catalog) {
	spec := &n.inputs.spec
	spec.Preview, spec.Offline, spec.LenientVariables = true, w.Offline, w.LenientVariables
	spec.Kustomization.StrictPatches = spec.Kustomization.StrictPatches || w.Strict
	spec.Plugins = w.Plugins.For(n.key.Namespace, spec.Kustomization.OwnerName(n.key.Name))
	n.notes, n.guessed, n.skipped = nil, false, false
	if n.declared == nil {
		spec.Plain, spec.Kustomization.Path = true, w.Path
		n.inputs.source = w.checkout(nil)
		return
	}
	if n.problem != "" {
		return
	}
	if n.isRelease() {
		w.resolveRelease(n, known)
		return
	}
	reference := spec.Kustomization.SourceRef
	if unresolved(spec.Kustomization.Path + reference.Name + reference.Namespace + strings.Join(spec.Kustomization.Components, "")) {
		n.skipped = true
		n.note(stages.RunSkipped, "/spec/path", "the path, source or components of %s hold a variable with no value here; give it with --var", n.name())
		return
	}
	n.inputs.source = w.findSource(n, known, objectKey{n.key.Cluster, reference.Kind, cmp.Or(reference.Namespace, n.key.Namespace), reference.Name})
	spec.Origins = n.origins(n.inputs.source.name)
	w.findVariables(n, known)
}
