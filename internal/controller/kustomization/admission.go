package kustomization

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/decision"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/graph"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// admission is what the gate knows of a render.
type admission struct {
	decision.Admission
	objects   kubeobj.Objects
	clearance stages.Clearance
	plan      prune.Plan
}

func refusal(why string) admission { return admission{Admission: decision.Admission{Refusal: why}} }

func (c *Controller) observeAdmission(ctx context.Context, k *api.Kustomization, run *controller.Run, sourceRevision string) (admission, error) {
	objects, found, err := controller.Payload(ctx, run, stages.ObjectsSlot)
	if err != nil {
		return admission{}, err
	}
	if !found && !controller.IsDeleted(k) {
		return refusal("the store has lost the rendered objects"), nil
	}
	if cycle := nestingCycle(ctx, c.env, k, objects); cycle != nil {
		return refusal("cycle of Kustomizations: " + strings.Join(cycle, " → ")), nil
	}
	render := prune.Summarize(k, objects)
	render.RunStart = runStart(run.Last(), run.Payloads())
	plan, err := c.planPrune(ctx, k, run, &render, sourceRevision)
	if err != nil || plan.Peers == prune.Rendering {
		return admission{Admission: decision.Admission{PeersRendering: true}, plan: plan}, err
	}
	result := admission{objects: objects, plan: plan, clearance: stages.Clearance{
		Hold:         plan.Hold,
		Leave:        plan.Leave,
		HandOver:     plan.HandOver,
		ToRelease:    plan.ToRelease,
		Replace:      plan.Replace,
		ReplaceAny:   c.env.Options.Guard.Off,
		Delete:       plan.Delete,
		First:        k.Status.Inventory == nil,
		Rivals:       plan.Contested.ByObject(),
		HelmReplaced: c.env.Options.Scope.Helm && !k.Spec.HasAgent(),
	}}
	result.Held = controller.IsDeleted(k) && len(plan.Hold) > 0
	result.Deletes = len(plan.Delete)
	if controller.IsDeleted(k) {
		result.Deletes += len(k.Status.LivePatched)
	}
	// A prune must see every object, to know a stale one that is also rendered under another name.
	if len(plan.Delete)+len(plan.Contested)+len(plan.Hold)+len(plan.Leave)+len(plan.HandOver)+len(plan.ToRelease) > 0 || k.Status.Deletions != nil {
		return result, nil
	}
	result.clearance.Unchanged, err = c.unchangedObjects(ctx, k, run, objects)
	result.Unchanged = plan.Deletions == nil && hasNothingToWrite(k, run, len(objects), len(result.clearance.Unchanged))
	return result, err
}

// identifyCluster returns what status.clusterID must say. A cluster that does not answer keeps its id until the spec changes.
func identifyCluster(ctx context.Context, env *controller.Env, k *api.Kustomization) (id string) {
	if k.Spec.KubeConfig == nil || k.Spec.HasAgent() {
		return ""
	}
	if cluster, err := env.TargetOf(ctx, k.Namespace, &k.Spec); err == nil {
		id = env.Options.Targets.ClusterID(ctx, cluster)
	}
	if id == "" && k.Generation == k.Status.ObservedGeneration {
		return k.Status.ClusterID
	}
	return id
}

// hasNothingToWrite reports whether the run reuses the admitted render, and none of its objects has drifted.
func hasNothingToWrite(k *api.Kustomization, run *controller.Run, rendered, unchanged int) bool {
	if run.Trigger() == decision.Interval { // only an apply counts as the full check, even of no objects
		return false
	}
	status := k.Status
	reusesAdmitted := status.AdmittedRun != "" && run.First().Reuses == status.AdmittedRun
	sameInventory := status.Inventory != nil && len(prune.InventoryOf(k)) == rendered
	return reusesAdmitted && sameInventory && unchanged == rendered && status.Deletions == nil && !run.Includes(stages.LivePlan)
}

// nestingCycle returns the cycle that k would close by applying one of its own ancestors, or nil.
// Each member of such a cycle would take the next from its parent, and none could be pruned safely.
func nestingCycle(ctx context.Context, env *controller.Env, k *api.Kustomization, objects kubeobj.Objects) (names []string) {
	self := client.ObjectKeyFromObject(k)
	parentOf := func(name client.ObjectKey) []client.ObjectKey {
		object := &api.Kustomization{}
		if name == self {
			object = k
		} else if env.Client.Get(ctx, name, object, client.UnsafeDisableDeepCopy) != nil {
			return nil
		}
		if parent, found := kubeobj.ParentOf(object); found {
			return []client.ObjectKey{parent}
		}
		return nil
	}
	for _, object := range objects {
		child := client.ObjectKeyFromObject(object)
		if !kubeobj.IsFluxKustomization(object) || child == self {
			continue
		}
		if upwards := graph.Path(self, child, parentOf); upwards != nil {
			for _, name := range slices.Backward(upwards) {
				names = append(names, name.String())
			}
			return append(names, child.String())
		}
	}
	return nil
}
