package diff

import (
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
)

// lineage is equal for the versions of an object whose name changes by itself.
type lineage struct{ cluster, run, kind, namespace, origin string }

// lineageOf knows hooks, many of which have a random suffix or the revision's number in their name, and generated objects with a hash.
func lineageOf(o *provenance.Object) (_ lineage, found bool) {
	key := lineage{cluster: o.Run().Cluster, run: o.Run().Label(), kind: o.Identity().ID.Kind}
	if o.IsHook() {
		key.origin = o.File()
		return key, true
	}
	for step := range o.Effects() {
		if o.Run().Step(step).Kind == stages.StepHash {
			key.namespace = o.Namespace()
			key.origin = o.IdentityAt(step).ID.Name
			return key, true
		}
	}
	return key, false
}

// pairRenamed pairs each new object with an earlier version that had another name and is gone.
func pairRenamed(was, is []*provenance.Object, previous, current map[provenance.ClusterKey]*provenance.Object) {
	gone := map[lineage][]*provenance.Object{}
	for _, old := range was {
		if key, found := lineageOf(old); found && current[old.ClusterKey()] == nil {
			gone[key] = append(gone[key], old)
		}
	}
	for _, o := range is {
		if key, found := lineageOf(o); found && previous[o.ClusterKey()] == nil && len(gone[key]) > 0 {
			old := gone[key][0]
			gone[key] = gone[key][1:]
			previous[o.ClusterKey()] = old
			current[old.ClusterKey()] = o
		}
	}
}
