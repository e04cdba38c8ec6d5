package fleet

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/graph"
)

// byDependency indexes Fleets by those that they depend on.
const byDependency = "dependency"

func dependenciesOf(object client.Object) (names []client.ObjectKey) {
	f, _ := object.(*fleetv1.Fleet)
	for _, dependency := range f.Spec.DependsOn {
		names = append(names, client.ObjectKey{Namespace: f.Namespace, Name: dependency.Name})
	}
	return names
}

// dependencyHolds says which clusters wait for another Fleet, and why. Revision is the newest of the Fleet's source.
func (c *Controller) dependencyHolds(ctx context.Context, f *fleetv1.Fleet, clusters []rollout.Cluster, revision string) (map[string]string, error) {
	holds := map[string]string{}
	for _, name := range slices.Backward(dependenciesOf(f)) { // the first has the last word
		dependency := rollout.Dependency{Name: name.Name}
		other := &fleetv1.Fleet{}
		if err := c.env.Client.Get(ctx, name, other, client.UnsafeDisableDeepCopy); err == nil {
			dependency.Fleet = other
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if dependency.Fleet != nil && sourceOf(other) == sourceOf(f) {
			dependency.Revision = revision
		}
		cycle := c.describeCycle(ctx, f, name)
		for cluster, why := range dependency.Holds(clusters) {
			holds[cluster] = why + cycle
		}
	}
	return holds, nil
}

// describeCycle returns the end of a message if dependency leads back to f, and else "".
func (c *Controller) describeCycle(ctx context.Context, f *fleetv1.Fleet, dependency client.ObjectKey) string {
	back := graph.Path(dependency, client.ObjectKeyFromObject(f), func(name client.ObjectKey) []client.ObjectKey {
		other := &fleetv1.Fleet{}
		if c.env.Client.Get(ctx, name, other, client.UnsafeDisableDeepCopy) != nil {
			return nil
		}
		return dependenciesOf(other)
	})
	if back == nil {
		return ""
	}
	names := []string{f.Name}
	for _, name := range back {
		names = append(names, name.Name)
	}
	return ": dependsOn forms a cycle: " + strings.Join(names, " -> ")
}
