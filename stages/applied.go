package stages

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Applied is what apply did to the cluster.
type Applied struct {
	Actions []ObjectAction `json:"actions,omitempty"`
	// Inventory is all that the Kustomization manages afterwards.
	Inventory []kustomizev1.ResourceRef `json:"inventory"`
	// Abandoned names the objects that a deleted Kustomization no longer had the permission to delete.
	Abandoned []string `json:"abandoned,omitempty"`
	// Replaced names the parts of Flux that were not applied. Unpruned names the objects that are never
	// pruned. Both use [kubeobj.ObjectName].
	Replaced []string `json:"replaced,omitempty"`
	Unpruned []string `json:"unpruned,omitempty"`
	// NotReplaced has the inventory ids of the objects that force would have deleted, and may not yet.
	NotReplaced []string `json:"notReplaced,omitempty"`
	// Terminating has the objects that this run or an earlier one pruned, and that are still there.
	Terminating []kustomizev1.ResourceRef `json:"terminating,omitempty"`
	// Yielded maps an inventory id to the other Kustomization that keeps the object.
	Yielded map[string]string `json:"yielded,omitempty"`
	// Permitted has the inventory ids of the objects that a tenant's apply skipped, and that it had the right to patch.
	Permitted []string `json:"permitted,omitempty"`
	// Refused is set if the API server rejected an object.
	Refused *Refusal `json:"refused,omitempty"`
	// LacksDefinition says that the apply failed for a Namespace or a CRD that is missing or is being deleted.
	LacksDefinition bool `json:"lacksDefinition,omitempty"`
}

// Skipped has the inventory ids of the objects that apply did not write.
func (a Applied) Skipped() map[string]bool {
	skipped := map[string]bool{}
	for _, done := range a.Actions {
		skipped[done.Object] = done.Action == ssa.SkippedAction.String()
	}
	ids := map[string]bool{}
	for i, name := range kubeobj.InventoryNames(a.Inventory) {
		if skipped[name] {
			ids[a.Inventory[i].ID] = true
		}
	}
	return ids
}

// Unproven has the inventory ids of the objects that the owner may have no right to, since to skip an object takes no permission.
func (a Applied) Unproven() map[string]bool {
	ids := a.Skipped()
	maps.DeleteFunc(ids, func(id string, _ bool) bool { return a.Yielded[id] != "" || slices.Contains(a.Permitted, id) })
	return ids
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

// Writes returns the actions that created or changed an object.
func (a Applied) Writes() []ObjectAction {
	return slices.DeleteFunc(slices.Clone(a.Actions), func(done ObjectAction) bool { return done.Action != "created" && done.Action != "configured" })
}

// ObjectAction is what happened to one object.
type ObjectAction struct {
	// Object is an [kubeobj.ObjectName].
	Object string `json:"object"`
	// Action is created, configured, unchanged, skipped or deleted.
	Action string `json:"action"`
}

// Refusal names an object that the API server rejected.
type Refusal struct {
	// Object is an [kubeobj.ObjectName].
	Object string `json:"object"`
	// Fields are the refused fields as the server wrote them, such as
	// spec.ports[0].port or .spec.containers[name="app"].image.
	Fields []string `json:"fields,omitempty"`
}
