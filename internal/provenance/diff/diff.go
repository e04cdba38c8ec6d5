// Package diff says how objects differ between two renders, or between a render and a cluster,
// and which step caused each difference. Secrets are masked. Start at [Compare].
package diff

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Action is what a change of the repository does to an object in the cluster.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	// Recreate deletes the object and creates it again, since an immutable field changes under force.
	Recreate Action = "replace"
	// Refuse means that the API server would refuse the change.
	Refuse Action = "refused"
	Prune  Action = "delete"
	// Orphan leaves an object in the cluster that is no longer rendered.
	Orphan Action = "orphan"
)

// Difference is how one object differs between two renders, or a render and the cluster.
type Difference struct {
	Object  string `json:"object"`
	Run     string `json:"run"`
	Cluster string `json:"cluster,omitempty"`
	Action  Action `json:"action"`
	// Cause says why the object is created, removed, replaced or refused.
	Cause   string         `json:"cause,omitempty"`
	Changes []CausedChange `json:"changes,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`
}

// CausedChange is a changed field, and what changed it.
type CausedChange struct {
	provenance.Change
	Cause string `json:"cause"`
}

// Comparison is the differences between two states, and the runs that could not be compared.
type Comparison struct {
	Differences []Difference `json:"differences"`
	Skipped     []string     `json:"skipped"`
}

// Compare returns how the objects of the runs after differ from those before.
// A run that is incomplete on either side is left out, with all below it.
func Compare(before, after []*provenance.Run) Comparison {
	return CompareFiltered(nil, before, after)
}

// CompareFiltered is [Compare] for the objects that pass.
func CompareFiltered(filter provenance.Filter, before, after []*provenance.Run) Comparison {
	comparison := Comparison{Differences: []Difference{}, Skipped: []string{}}
	incomplete := map[string]bool{}
	for _, run := range slices.Concat(before, after) {
		if !run.Complete() && !incomplete[run.Label()] {
			incomplete[run.Label()] = true
			comparison.Skipped = append(comparison.Skipped, run.Label())
		}
	}
	was := filter.Of(comparedObjects(before, incomplete))
	is := filter.Of(comparedObjects(after, incomplete))
	previous := byClusterKey(was)
	current := byClusterKey(is)
	pairRenamedHooks(was, is, previous, current)
	for _, o := range is {
		old := previous[o.ClusterKey()]
		switch {
		case current[o.ClusterKey()] != o: // an earlier run renders the same object
		case old == nil:
			comparison.Differences = append(comparison.Differences, Creation(o))
		case !jsondoc.Equal(old.Document(), o.Document()):
			comparison.Differences = append(comparison.Differences, betweenRenders(o, old))
		}
	}
	for _, old := range was {
		if current[old.ClusterKey()] == nil && previous[old.ClusterKey()] == old {
			comparison.Differences = append(comparison.Differences, removal(old, after))
		}
	}
	return comparison
}

// pairRenamedHooks pairs a hook with its earlier version under another name. Many hooks have a random
// suffix or the revision's number in their name.
func pairRenamedHooks(was, is []*provenance.Object, previous, current map[provenance.ClusterKey]*provenance.Object) {
	for _, o := range is {
		if !o.IsHook() || previous[o.ClusterKey()] != nil {
			continue
		}
		if i := slices.IndexFunc(was, func(old *provenance.Object) bool {
			return old.IsHook() && current[old.ClusterKey()] == nil && old.Run().Label() == o.Run().Label() && old.Run().Cluster == o.Run().Cluster &&
				old.File() == o.File() && old.Identity().ID.Kind == o.Identity().ID.Kind
		}); i >= 0 {
			previous[o.ClusterKey()] = was[i]
			current[was[i].ClusterKey()] = o
		}
	}
}

func comparedObjects(runs []*provenance.Run, incomplete map[string]bool) (objects []*provenance.Object) {
	for _, run := range runs {
		skipped := false
		for above := run; above != nil; above = above.Parent {
			skipped = skipped || incomplete[above.Label()]
		}
		if !skipped {
			objects = append(objects, run.Rendered()...)
		}
	}
	return objects
}

func byClusterKey(objects []*provenance.Object) map[provenance.ClusterKey]*provenance.Object {
	index := make(map[provenance.ClusterKey]*provenance.Object, len(objects))
	for _, o := range slices.Backward(objects) {
		index[o.ClusterKey()] = o
	}
	return index
}

func newDifference(o *provenance.Object, action Action) Difference {
	return Difference{Object: o.Name(), Run: o.Run().Label(), Cluster: o.Run().Cluster, Action: action}
}

// Creation describes the object as a new one.
func Creation(o *provenance.Object) Difference {
	difference := newDifference(o, Create)
	difference.Cause = "from " + o.AuthorOf("").String()
	difference.Diff = show.Diff("", o.YAML())
	return difference
}
