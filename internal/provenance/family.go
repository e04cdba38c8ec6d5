package provenance

import (
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// DescendsFrom reports whether ancestor is above the run, at any depth.
func (r *Run) DescendsFrom(ancestor *Run) bool {
	for above := r.Parent; above != nil; above = above.Parent {
		if above == ancestor {
			return true
		}
	}
	return false
}

// Subtree returns the run with the given [Run.Label], and all runs below it.
func Subtree(runs []*Run, label string) []*Run {
	top := slices.IndexFunc(runs, func(run *Run) bool { return run.Label() == label })
	if top < 0 {
		return nil
	}
	subtree := []*Run{runs[top]}
	for _, run := range runs[top+1:] {
		if run.DescendsFrom(runs[top]) {
			subtree = append(subtree, run)
		}
	}
	return subtree
}

// ReleaseOf returns the run of a HelmRelease object, if it is among runs.
func ReleaseOf(runs []*Run, o *Object) *Run {
	id := o.Identity().ID
	i := slices.IndexFunc(runs, func(run *Run) bool {
		return run.IsRelease() && run.Parent == o.run && strings.HasSuffix(run.Name, id.Namespace+"/"+id.Name)
	})
	if i < 0 || id.Kind != helmv2.HelmReleaseKind {
		return nil
	}
	return runs[i]
}

// ChildLoader returns the run of a Kustomization or HelmRelease that parent rendered, or nil to leave it out.
type ChildLoader func(parent *Run, child *Object) (*Run, error)

// WithDescendants returns top and the runs below it, each followed by its own descendants, and sets
// their Parent. It calls load once for each Kustomization and HelmRelease, nearest to top first.
// What a chart renders is not followed.
func WithDescendants(top *Run, load ChildLoader) ([]*Run, error) {
	seen := map[string]bool{top.OwnerKind() + "/" + top.Name: true}
	children := map[*Run][]*Run{}
	for queue := []*Run{top}; len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		if parent.IsRelease() {
			continue
		}
		for _, object := range parent.rendered {
			if !kubeobj.IsFluxKustomization(object.Final) && !kubeobj.IsHelmRelease(object.Final) {
				continue
			}
			name := kubeobj.NameOf(object.Final)
			if seen[name] {
				continue
			}
			child, err := load(parent, object)
			if err != nil {
				return nil, err
			}
			seen[name] = true
			if child != nil {
				child.Parent = parent
				children[parent] = append(children[parent], child)
				queue = append(queue, child)
			}
		}
	}
	return appendSubtree(nil, top, children), nil
}

func appendSubtree(runs []*Run, top *Run, children map[*Run][]*Run) []*Run {
	runs = append(runs, top)
	for _, child := range children[top] {
		runs = appendSubtree(runs, child, children)
	}
	return runs
}
