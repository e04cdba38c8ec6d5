package stages

import (
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Owner is the reconciled object in the cluster as it stood when the run started.
type Owner struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// RequestedAt is the value of Flux's reconcile.fluxcd.io/requestedAt annotation.
	RequestedAt string `json:"requestedAt,omitempty"`
	// Deleting marks the run that finalizes the Kustomization. It has no objects.
	Deleting bool `json:"deleting,omitempty"`
}

// Applied is what apply did to the cluster.
type Applied struct {
	Actions []ObjectAction `json:"actions,omitempty"`
	// Inventory is all that the Kustomization manages afterwards.
	Inventory []kustomizev1.ResourceRef `json:"inventory"`
	// Abandoned names what a deleted Kustomization had lost the access to delete.
	Abandoned []string `json:"abandoned,omitempty"`
	// Replaced names the parts of Flux that were not applied, and Unpruned the
	// objects that are never pruned. Each is an [ObjectName].
	Replaced []string `json:"replaced,omitempty"`
	Unpruned []string `json:"unpruned,omitempty"`
	// Yielded has, by inventory id, the Kustomization that an object was left to.
	Yielded map[string]string `json:"yielded,omitempty"`
	// Refused is set if the API server turned an object down.
	Refused *Refusal `json:"refused,omitempty"`
}

// Counts returns a line such as "3 created, 1 deleted", which is empty if there are no actions.
func (a Applied) Counts() string {
	counts := map[string]int{}
	for _, action := range a.Actions {
		counts[action.Action]++
	}
	var parts []string
	for _, action := range []string{"created", "configured", "unchanged", "skipped", "deleted"} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], action))
		}
	}
	return strings.Join(parts, ", ")
}

// ObjectAction is what happened to one object.
type ObjectAction struct {
	// Object is an [ObjectName].
	Object string `json:"object"`
	// Action is created, configured, unchanged, skipped or deleted.
	Action string `json:"action"`
}

// Refusal names an object that the API server turned down.
type Refusal struct {
	// Object is an [ObjectName].
	Object string `json:"object"`
	// Fields are the refused fields as the server wrote them, such as
	// spec.ports[0].port or .spec.containers[name="app"].image.
	Fields []string `json:"fields,omitempty"`
}
