package stages

import "k8s.io/apimachinery/pkg/util/sets"

// Clearance is what apply may do to objects that the run no longer renders, or that other
// Kustomizations render too. Objects are named by their inventory ids.
type Clearance struct {
	// Delete lists what may be pruned. Any other stale object stays in the inventory.
	Delete []string `json:"delete,omitempty"`
	// Hold lists the stale objects that wait for approval. Apply marks them so that Flux would not prune them either.
	Hold []string `json:"hold,omitempty"`
	// Leave lists the stale objects that stay in the cluster and leave the inventory, whether or not they have a marker there.
	Leave []string `json:"leave,omitempty"`
	// Leftovers lists the objects that a release leaves in place as it drops them. Once it is in sync, it deletes those in Delete.
	Leftovers []string `json:"leftovers,omitempty"`
	// Reapply lists the objects of a release that a Kustomization has left to it, and that the release writes again.
	Reapply []string `json:"reapply,omitempty"`
	// HandOver maps a stale object to the namespace/name that apply writes into its owner labels.
	HandOver map[string]string `json:"handOver,omitempty"`
	// ToRelease maps a stale object to the namespace/name of the HelmRelease that takes it over.
	ToRelease map[string]string `json:"toRelease,omitempty"`
	// Replace lists the guarded objects that force may delete and create again. ReplaceAny allows all.
	Replace    []string `json:"replace,omitempty"`
	ReplaceAny bool     `json:"replaceAny,omitempty"`
	// Unchanged lists the objects that are the same as in the last apply, and have not drifted since. They
	// need no dry run.
	Unchanged []string `json:"unchanged,omitempty"`
	// First says that the Kustomization has applied nothing yet, so its objects are unlikely to exist.
	First bool `json:"first,omitempty"`
	// Rivals maps an object of the run to the namespace/name of each other Kustomization that renders it.
	// If one of those already owns the object, it stays the owner.
	Rivals map[string][]string `json:"rivals,omitempty"`
	// HelmReplaced says that Sluice reconciles the HelmReleases, so helm-controller and its CRD are not applied.
	HelmReplaced bool `json:"helmReplaced,omitempty"`
}

// Deletes reports whether the clearance lets all the objects be deleted.
func (c Clearance) Deletes(ids []string) bool { return sets.New(c.Delete...).HasAll(ids...) }

// HandsOver reports whether the clearance names a new owner for each object in the two maps, which are as HandOver and ToRelease.
func (c Clearance) HandsOver(toKustomization, toRelease map[string]string) bool {
	return sets.KeySet(c.HandOver).IsSuperset(sets.KeySet(toKustomization)) && sets.KeySet(c.ToRelease).IsSuperset(sets.KeySet(toRelease))
}
