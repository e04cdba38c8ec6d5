package preview

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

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

// findSource decides what stands for the source at key. It marks n if that is a guess, or impossible.
// The trail holds the sources that include it.
func (w *walk) findSource(n *node, known catalog, key objectKey, trail ...objectKey) source {
	if slices.Contains(trail, key) {
		n.problem = n.blame(n.sourcePointer(), fmt.Errorf("%s includes itself", key))
		return source{name: key.String()}
	}
	found := w.findOwnFiles(n, known, key)
	if known[key] == nil || key.kind != sourcev1.GitRepositoryKind {
		return found
	}
	var spec struct {
		Include []sourcev1.GitRepositoryInclude `json:"include"`
	}
	decodeSource(n, key, known[key].Final, &spec)
	for i := 0; i < len(spec.Include) && !n.skipped && n.problem == ""; i++ {
		other := objectKey{key.cluster, key.kind, key.namespace, spec.Include[i].GitRepositoryRef.Name}
		found.includes = append(found.includes, included{spec.Include[i], w.findSource(n, known, other, append(trail, key)...)})
	}
	return found
}

func decodeSource[Spec any](n *node, key objectKey, declared *unstructured.Unstructured, spec *Spec) {
	if err := decodeSpec(declared, spec); err != nil {
		n.problem = n.blame(n.sourcePointer(), fmt.Errorf("%s is invalid: %w", key, err))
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
	case mapped:
		return source{name: key.String(), fetched: sourcespec.Source{Folder: &sourcespec.Folder{Path: folder, Ignore: ignore}}}
	case declared != nil && declared.GetKind() == generatorKind:
		return w.generatedSource(n, known, key)
	case key.name == bootstrapSource, key.kind == sourcev1.GitRepositoryKind && w.isRemote(url):
		return w.checkout(ignore)
	case declared == nil:
		n.guessed = true
		n.note(stages.SourceAssumed, n.sourcePointer(), "the tree does not declare %s; name another folder with --source %s=DIR", key, key)
		return w.checkout(nil)
	case w.Offline:
		n.skip(key, "would have to be fetched")
		return source{name: key.String()}
	}
	return remoteSource(n, known, key)
}

func (n *node) skip(key objectKey, why string) {
	n.skipped = true
	n.note(stages.RunSkipped, n.sourcePointer(), "the source of %s %s; name a folder for it with --source %s=DIR", n.label(), why, key)
}

func remoteSource(n *node, known catalog, key objectKey) source {
	found, declared := source{name: key.String()}, known[key].Final
	if encoded, _ := json.Marshal(declared.Object["spec"]); unresolved(string(encoded)) {
		n.skip(key, "holds a variable with no value here")
		return found
	}
	switch key.kind {
	case sourcev1.GitRepositoryKind:
		found.fetched.Git = &sourcespec.Git{Namespace: key.namespace}
		decodeSource(n, key, declared, &found.fetched.Git.Spec)
	case sourcev1.OCIRepositoryKind:
		found.fetched.OCI = &sourcespec.OCI{Namespace: key.namespace}
		decodeSource(n, key, declared, &found.fetched.OCI.Spec)
	case sourcev1.BucketKind:
		found.fetched.Bucket = &sourcespec.Bucket{Namespace: key.namespace}
		decodeSource(n, key, declared, &found.fetched.Bucket.Spec)
	default:
		n.skip(key, "is of a kind that cannot be fetched")
		return found
	}
	c := newCredentials(known, key)
	if keys := c.adapt(found.fetched); keys != nil && !c.findSecret(keys.Name) {
		n.skip(key, fmt.Sprintf("cannot be verified without the Secret %s/%s", key.namespace, keys.Name))
	}
	found.standIns, found.missing = c.standIns, c.missing
	n.guessed = n.guessed || len(c.missing) > 0 // another run may yet render them
	return found
}

// isRemote reports whether url is a remote of the checkout, by any protocol.
func (w *walk) isRemote(url string) bool {
	address := func(url string) string {
		endpoint, err := transport.NewEndpoint(url)
		if err != nil {
			return url
		}
		return strings.ToLower(endpoint.Host + "/" + strings.TrimSuffix(strings.Trim(endpoint.Path, "/"), ".git"))
	}
	return url != "" && slices.ContainsFunc(w.Remotes, func(remote string) bool { return address(remote) == address(url) })
}
