package preview

import (
	"fmt"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/internal/graph"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// bootstrapSource is the source that "flux bootstrap" makes for the repository itself.
const bootstrapSource = "flux-system"

// source is where a run's files come from: one fetch, or copies from others.
type source struct {
	// name is Checkout, or Kind/namespace/name.
	name    string
	fetched sourcespec.Source
	copies  []copyFrom

	// otherRef is the tag, commit or branch that the cluster takes in place of the checkout's, if there is one.
	otherRef string

	standIns sourcespec.StandIns
	// missing names the credentials that the fetch has to do without.
	missing  []string
	includes []included
}

// included is an entry of spec.include, with its source found.
type included struct {
	entry  sourcev1.GitRepositoryInclude
	source source
}

func (w *walk) checkout(ignore *string) source {
	return source{name: Checkout, fetched: sourcespec.Source{Folder: &sourcespec.Folder{Path: w.Root, Ignore: ignore}}}
}

// findSource decides where the files of the source at key come from. It marks n as incomplete, skipped or failed if need be.
func (w *walk) findSource(n *node, known catalog, key objectKey) source {
	found := w.findOwnFiles(n, known, key)
	entries, err := known.includesOf(key)
	if err != nil {
		n.failInvalidSource(key, err)
	}
	for _, entry := range entries {
		if n.skipped || n.problem != "" {
			break
		}
		if graph.Cycle(key, known.includedBy) != nil {
			n.problem = n.errorAt(n.sourcePointer(), fmt.Errorf("%s includes itself", key))
			break
		}
		found.includes = append(found.includes, included{entry, w.findSource(n, known, key.sibling(entry.GitRepositoryRef.Name))})
	}
	return found
}

// includesOf returns spec.include of a GitRepository, and nothing for another kind.
func (c catalog) includesOf(key objectKey) ([]sourcev1.GitRepositoryInclude, error) {
	if c[key] == nil || key.kind != sourcev1.GitRepositoryKind {
		return nil, nil
	}
	var spec struct {
		Include []sourcev1.GitRepositoryInclude `json:"include"`
	}
	err := decodeSpec(c[key].Final, &spec)
	return spec.Include, err
}

func (c catalog) includedBy(key objectKey) (keys []objectKey) {
	entries, _ := c.includesOf(key) // findSource reports the error
	for _, entry := range entries {
		keys = append(keys, key.sibling(entry.GitRepositoryRef.Name))
	}
	return keys
}

func (n *node) failInvalidSource(key objectKey, err error) {
	n.problem = n.errorAt(n.sourcePointer(), fmt.Errorf("%s is invalid: %w", key, err))
}

func decodeSource[Spec any](n *node, key objectKey, declared *unstructured.Unstructured, spec *Spec) {
	if err := decodeSpec(declared, spec); err != nil {
		n.failInvalidSource(key, err)
	}
}

func decodeSpec[Spec any](declared *unstructured.Unstructured, spec *Spec) error {
	fields, _ := declared.Object["spec"].(map[string]any)
	return runtime.DefaultUnstructuredConverter.FromUnstructured(fields, spec)
}

func (w *walk) findOwnFiles(n *node, known catalog, key objectKey) source {
	var declared *unstructured.Unstructured
	var url string
	var ignore *string
	if known[key] != nil {
		declared = known[key].Final
		url, _, _ = unstructured.NestedString(declared.Object, "spec", "url")
		if rules, set, _ := unstructured.NestedString(declared.Object, "spec", "ignore"); set {
			ignore = &rules
		}
	}
	folder, mapped := w.Folders[key.String()]
	switch {
	case mapped && folder == w.Root:
		return w.checkout(ignore)
	case mapped:
		return source{name: key.String(), fetched: sourcespec.Source{Folder: &sourcespec.Folder{Path: folder, Ignore: ignore}}}
	case declared != nil && declared.GetKind() == generatorKind:
		return w.generatedSource(n, known, key)
	case key.name == bootstrapSource:
		return w.checkoutFor(n, known, key, ignore)
	case key.kind == sourcev1.GitRepositoryKind && w.isRemote(url) && !w.isOnOtherBranch(n, known, key):
		return w.checkoutFor(n, known, key, ignore)
	case url != "" && url == w.upstream:
		n.note(stages.SourceAssumed, n.sourcePointer(), "the checkout is taken for a fork of %s; name another folder with --source %[1]s=DIR", key)
		return w.checkout(ignore)
	case declared == nil:
		n.lacks = append(n.lacks, key.kind)
		n.note(stages.SourceAssumed, n.sourcePointer(), "the tree does not declare %s; name another folder with --source %s=DIR", key, key)
		return w.checkout(nil)
	case w.Offline:
		n.skipOffline(key)
		return source{name: key.String()}
	}
	return remoteSource(n, known, key)
}

func (n *node) skipForSource(key objectKey, why string) {
	n.skip(n.sourcePointer(), "name a folder with --source KIND/NAMESPACE/NAME=DIR", "the source of %s %s: %s", n.label(), why, key)
}

func (n *node) skipOffline(key objectKey) {
	n.skip(n.sourcePointer(), "leave out --offline, or name a folder with --source KIND/NAMESPACE/NAME=DIR", "the source of %s would have to be fetched: %s", n.label(), key)
}

// remoteSource returns a source that is fetched as its spec says, with the credentials that the tree renders.
func remoteSource(n *node, known catalog, key objectKey) source {
	found := source{name: key.String()}
	spec := known[key].Final.Object["spec"]
	if holdsVariable(spec) {
		n.skipForSource(key, "holds a variable with no value here")
		return found
	}
	kind, isKnown := sourcespec.KindNamed(key.kind)
	if !isKnown || !givesFiles(kind) {
		n.skipForSource(key, "is of a kind that cannot be fetched")
		return found
	}
	object := kind.New()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"spec": spec}, object); err != nil {
		n.failInvalidSource(key, err)
	}
	object.SetNamespace(key.namespace)
	found.fetched = sourcespec.ViewOf(object).Input
	c := newCredentials(known, key)
	c.adapt(found.fetched)
	found.standIns = c.standIns
	found.missing = c.missing
	c.report(n)
	return found
}

// givesFiles reports whether Sluice fetches a tree for the kind. [walk.findChart] handles Helm's kinds.
func givesFiles(kind sourcespec.Kind) bool {
	return !kind.External && kind.Name != sourcev1.HelmRepositoryKind && kind.Name != sourcev1.HelmChartKind
}
