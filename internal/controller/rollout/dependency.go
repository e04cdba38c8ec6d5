package rollout

import (
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/sluice-gitops/sluice/api/fleet"
)

// Dependency is a Fleet of spec.dependsOn.
type Dependency struct {
	Name string
	// Fleet is nil if there is none of that name.
	Fleet *fleet.Fleet
	// Revision is the newest of the source, if both Fleets have the same source.
	Revision string
}

// Holds says, for each of the clusters that must wait for the dependency, why it must.
func (d Dependency) Holds(clusters []Cluster) map[string]string {
	fault := d.fault()
	states := map[string]fleet.State{}
	if d.Fleet != nil {
		for _, cluster := range d.Fleet.Status.Clusters {
			states[cluster.Name] = cluster.State
		}
	}
	holds := map[string]string{}
	for _, cluster := range clusters {
		why := fault
		switch state := states[cluster.Name]; {
		case why != "":
		case state == fleet.Healthy:
			continue
		case state == "":
			why = "which does not select this cluster"
		default:
			why = "where this cluster is " + string(state)
		}
		holds[cluster.Name] = "it waits for the Fleet " + d.Name + ", " + why
	}
	return holds
}

// fault says why the states of the dependency's clusters do not speak of its newest change, or returns "".
func (d Dependency) fault() string {
	if d.Fleet == nil {
		return "which does not exist"
	}
	status := d.Fleet.Status
	ready := apimeta.FindStatusCondition(status.Conditions, meta.ReadyCondition)
	isBlocked := apimeta.IsStatusConditionFalse(status.Conditions, meta.ReadyCondition) && ready.Reason != string(status.Phase)
	onlyWindowsHold := status.Admission != nil && status.Change != nil && status.Admission.Digest == status.Change.Digest
	switch {
	case status.Change.IsHeld() && !onlyWindowsHold:
		return "which has a change that is held"
	case goesBack(status.Phase):
		return "which is rolled back"
	case isBlocked:
		return "which fails with " + ready.Reason
	case status.ObservedGeneration != d.Fleet.Generation:
		return "which has yet to act on its spec"
	case d.Revision != "" && status.Rollout.Revision != d.Revision:
		return "which has yet to reach " + d.Revision
	}
	return ""
}
