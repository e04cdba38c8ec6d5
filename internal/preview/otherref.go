package preview

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages"
)

// otherRefOf describes the ref of a GitRepository, unless that is a branch which the checkout's changes are presumably merged into.
func (c catalog) otherRefOf(key objectKey) string {
	field := func(key objectKey, name string) (value string) {
		if c[key] != nil && key.kind == sourcev1.GitRepositoryKind {
			value, _, _ = unstructured.NestedString(c[key].Final.Object, "spec", "ref", name)
		}
		return value
	}
	branchOf := func(key objectKey) string {
		if branch, isBranch := strings.CutPrefix(field(key, "name"), "refs/heads/"); isBranch {
			return branch
		}
		return field(key, "branch")
	}
	for _, name := range []string{"commit", "semver", "tag"} {
		if value := field(key, name); value != "" {
			return "the " + name + " " + value
		}
	}
	if tag, isTag := strings.CutPrefix(field(key, "name"), "refs/tags/"); isTag {
		return "the tag " + tag
	}
	own := branchOf(objectKey{key.cluster, key.kind, fluxNamespace, bootstrapSource})
	if branch := branchOf(key); key.name != bootstrapSource && !slices.Contains([]string{"", "main", "master", own}, branch) {
		return "the branch " + branch
	}
	return ""
}

// isOnOtherBranch reports whether a Kustomization's path is of a branch with other content, as a tenant's may be.
func (w *walk) isOnOtherBranch(n *node, known catalog, key objectKey) bool {
	_, err := os.Stat(filepath.Join(w.Root, n.path()))
	return n.isKustomization() && strings.HasPrefix(known.otherRefOf(key), "the branch ") && (err != nil || n.path() == ".")
}

// checkoutFor returns the checkout for a source of this repository. It notes if the cluster takes another ref.
func (w *walk) checkoutFor(n *node, known catalog, key objectKey, ignore *string) source {
	found := w.checkout(ignore)
	found.otherRef = known.otherRefOf(key)
	if found.otherRef != "" {
		n.note(stages.SourceAssumed, n.sourcePointer(), "%s takes %s of this repository, and the work tree is rendered in its place", key, found.otherRef)
	}
	return found
}
