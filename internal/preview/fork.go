package preview

import (
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// addressOf is equal for the URLs of one repository, by any protocol.
func addressOf(url string) string {
	endpoint, err := transport.NewEndpoint(url)
	if err != nil {
		return url
	}
	return strings.ToLower(endpoint.Host + "/" + strings.TrimSuffix(strings.Trim(endpoint.Path, "/"), ".git"))
}

// isRemote reports whether url is a remote of the checkout.
func (w *walk) isRemote(url string) bool {
	return url != "" && slices.ContainsFunc(w.Remotes, func(remote string) bool { return addressOf(remote) == addressOf(url) })
}

// findUpstream returns the URL of the repository that the checkout is a fork of, or "". Some Kustomization of a cluster's
// folder must be for the repository that holds the folder. If none is by its source's name or URL, a source counts that
// has the name of a remote, or that renders the folder itself.
func (w *walk) findUpstream(nodes []*node, known catalog) string {
	top := w.results[nodes[0].key]
	var likely, present, foreign []string
	for _, n := range nodes {
		if n.parent != nodes[0] || !n.isKustomization() {
			continue
		}
		key := n.sourceKey()
		var url string
		if known[key] != nil {
			url, _, _ = unstructured.NestedString(known[key].Final.Object, "spec", "url")
		}
		if key.name == bootstrapSource || w.isRemote(url) || w.Folders[key.String()] == w.Root {
			return ""
		}
		hasNameOfRemote := key.kind == sourcev1.GitRepositoryKind && slices.ContainsFunc(w.Remotes, func(remote string) bool {
			return path.Base(addressOf(remote)) == path.Base(addressOf(url))
		})
		switch {
		case url == "" || n.path() == "." || hasVariable(n.path()): // any repository may have such a path
		case !top.run.Tree().HasFolder(n.path()):
			foreign = append(foreign, url)
		case hasNameOfRemote || n.path() == path.Clean(w.Path):
			likely = append(likely, url)
			fallthrough
		default:
			present = append(present, url)
		}
	}
	for _, url := range likely {
		if count(present, url) >= count(foreign, url) { // a missing path may be the mistake that the check is for
			return url
		}
	}
	return ""
}

func count(urls []string, url string) (n int) {
	for _, other := range urls {
		if other == url {
			n++
		}
	}
	return n
}
