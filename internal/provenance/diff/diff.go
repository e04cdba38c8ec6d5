// Package diff says how objects differ between two renders, or between a render and a cluster,
// and which step caused each difference. Secrets are masked. Start at [Compare].
package diff

import (
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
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
	// SkippedBy is the marker that keeps the difference from the cluster.
	SkippedBy kubeobj.Marker `json:"skippedBy,omitempty"`
	// Diff is a unified diff of the object's YAML, with secrets masked.
	Diff string `json:"diff,omitempty"`

	// Versions has the images and charts that an update changes.
	Versions []VersionChange `json:"-"`
	// LosesData marks the deletion or the replacement of an object that holds data.
	LosesData bool `json:"-"`
	// Was and Is are the two versions of the object. Either may be nil.
	Was, Is *provenance.Object `json:"-"`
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
// A run that is incomplete on either side is left out, with all below it. It is listed as skipped, unless it is unreached.
func Compare(before, after []*provenance.Run) Comparison {
	return CompareFiltered(nil, before, after)
}

// CompareFiltered is [Compare] for the objects that pass.
func CompareFiltered(filter provenance.Filter, before, after []*provenance.Run) Comparison {
	comparison := Comparison{Differences: []Difference{}, Skipped: []string{}}
	incomplete := map[string]bool{}
	for _, run := range slices.Concat(before, after) {
		if !run.Complete() && !run.Unreached && !incomplete[run.Label()] {
			incomplete[run.Label()] = true
			comparison.Skipped = append(comparison.Skipped, run.Label())
		}
	}
	labels := leftOut(slices.Concat(before, after), incomplete)
	was := filter.Of(comparedObjects(before, labels))
	is := filter.Of(comparedObjects(after, labels))
	previous := byClusterKey(was)
	current := byClusterKey(is)
	pairRenamed(was, is, previous, current)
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

// leftOut returns the labels of the runs that are at or below an incomplete one, on either side. If a first run is
// incomplete, that is all runs: on one side it may be a plain folder, and on the other the Kustomization for that folder.
func leftOut(runs []*provenance.Run, incomplete map[string]bool) map[string]bool {
	lacksTop := slices.ContainsFunc(runs, func(run *provenance.Run) bool { return run.Parent == nil && incomplete[run.Label()] })
	labels := map[string]bool{}
	for _, run := range runs {
		for above := run; above != nil; above = above.Parent {
			labels[run.Label()] = labels[run.Label()] || lacksTop || incomplete[above.Label()]
		}
	}
	return labels
}

func comparedObjects(runs []*provenance.Run, leftOut map[string]bool) (objects []*provenance.Object) {
	for _, run := range runs {
		if !leftOut[run.Label()] {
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
	difference.Is = o
	if marker := o.SkippedBy(false); marker != "" {
		difference.markSkipped(marker)
	}
	return difference
}
