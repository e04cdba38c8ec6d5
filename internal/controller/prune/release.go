package prune

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	cliobject "github.com/fluxcd/cli-utils/pkg/object"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// ReleaseRequest describes a HelmRelease's run that waits at the gate.
type ReleaseRequest struct {
	Self     *api.HelmRelease
	Forecast helmspec.Forecast
	Render   []stages.ChartObject
	// Run needs only its ID, its Cause and Rollback.
	Run Run
	// Created has the names of the objects that the runs which a rollback undoes created.
	Created map[string]bool
	// Moves has the objects that Helm leaves to other owners.
	Moves  Moves
	Policy Policy
}

// Dropped returns the objects that Helm would delete, and that the run does not render.
func (r ReleaseRequest) Dropped() []ID {
	rendered := manifestOf(r.Self, r.Render, false)
	return slices.DeleteFunc(parseIDs(slices.Concat(r.Forecast.Upgraded, r.Forecast.Uninstalled)), func(id ID) bool { return rendered[id] })
}

// Uninstalled returns the objects that the deletion of a HelmRelease would delete.
func Uninstalled(release *api.HelmRelease) []ID {
	if release.Status.Inventory == nil {
		return nil
	}
	return uninstalledWith(release, true)
}

// RollbackCause begins the cause of a rollback's deletions. The id of a run follows.
const RollbackCause = "the rollback to run "

// ReleasePlan is the verdict on what Helm would delete.
type ReleasePlan struct {
	// Deletions is nil if nothing is held or was approved.
	Deletions *api.Deletions
	// Held has the ids of the objects that wait for approval.
	Held []string
}

// PlanRelease judges what Helm would delete.
//
// Helm cannot upgrade a part of a release, so a run must wait while any object is held. Nothing is applied
// meanwhile, and each run judges the whole set again. Only an approval lasts, so that it covers the retries.
func PlanRelease(request ReleaseRequest) ReleasePlan {
	if request.Policy.Off {
		return ReleasePlan{}
	}
	rendered := manifestOf(request.Self, request.Render, false)
	var dropped, replaced []*staleObject
	for _, id := range request.Dropped() {
		dropped = append(dropped, &staleObject{Removal: Removal{ID: id}})
	}
	for _, id := range parseIDs(request.Forecast.Uninstalled) {
		if rendered[id] {
			replaced = append(replaced, &staleObject{Removal: Removal{ID: id}, DeletionFate: api.DeletionFate{Replace: true}})
		}
	}
	from := Inventory{Size: request.Forecast.OutOf}
	from.Emptied = len(dropped) == from.Size || len(rendered) == 0
	dropped = slices.DeleteFunc(dropped, func(object *staleObject) bool { return request.Moves.has(object.ID) })
	hooks := rerunHooks(request)
	all := slices.Concat(dropped, replaced, hooks)
	reasons := judgeRelease(request, dropped, replaced, from, rendered)
	for _, hook := range hooks {
		reasons = append(reasons, "the "+hook.ID.GroupKind.Kind+" is a hook, which Helm deletes to create it again")
	}

	saved := request.Self.Status.Deletions.Fates()
	var remembered []*staleObject
	for i, object := range all {
		if reasons[i] == "" {
			continue
		}
		fate, listed := saved.Of(nameOf(object.ID))
		// An approval for a rollback is none for the commit that ends it, nor the reverse.
		sameKindOfChange := strings.HasPrefix(fate.Cause, RollbackCause) == request.Run.Rollback
		if !listed || fate.Replace != object.Replace || !sameKindOfChange {
			fate = api.DeletionFate{Cause: request.Run.Cause, Run: request.Run.ID, Replace: object.Replace}
		}
		object.DeletionFate = fate
		if fate.State != api.DeletionDue {
			object.setState(api.DeletionHeld, reasons[i])
		}
		remembered = append(remembered, object)
	}
	if len(remembered) == 0 {
		return ReleasePlan{}
	}
	approve(remembered, request.Self.Annotations[api.ApproveAnnotation])
	plan := ReleasePlan{Deletions: &api.Deletions{Approval: approvalCode(remembered), OutOf: from.Size, Emptied: from.Emptied, Groups: group(remembered)}}
	for _, object := range remembered {
		if object.State == api.DeletionHeld {
			plan.Held = append(plan.Held, object.ID.String())
		}
	}
	slices.Sort(plan.Held)
	return plan
}

// judgeRelease returns why each of dropped, and then each of replaced, is held, or "".
func judgeRelease(request ReleaseRequest, dropped, replaced []*staleObject, from Inventory, rendered idSet) []string {
	var removals []Removal
	for _, object := range dropped {
		removals = append(removals, object.Removal)
	}
	reasons := request.Policy.Judge(removals, from, slices.Collect(maps.Keys(rendered)))
	for i, object := range dropped {
		if kind := object.ID.GroupKind; kubeobj.ManagesObjects(kind) {
			reasons[i] = cmp.Or(reasons[i], "it would delete a "+kind.Kind+", and what that manages")
		}
		if request.Run.Rollback && !request.Created[nameOf(object.ID)] {
			reasons[i] = cmp.Or(reasons[i], takenOverReason)
		}
	}
	for _, object := range replaced {
		reason := ""
		if kind := object.ID.GroupKind; kubeobj.HoldsData(kind) || kubeobj.ManagesObjects(kind) {
			reason = "the uninstall of the former release would delete the " + kind.Kind + ", to create it again"
		}
		reasons = append(reasons, reason)
	}
	return reasons
}

// rerunHooks returns the live hooks with data that the next install or upgrade deletes before it runs them.
// Helm does that unless the hook has a delete policy that says otherwise.
func rerunHooks(request ReleaseRequest) (hooks []*staleObject) {
	spec := request.Self.Flux()
	action := "-install"
	disabled := spec.GetInstall().DisableHooks
	if request.Forecast.Upgrade {
		action = "-upgrade"
		disabled = spec.GetUpgrade().DisableHooks
	}
	for _, id := range parseIDs(request.Forecast.Hooks) {
		isRerun := func(object stages.ChartObject) bool {
			annotations := object.GetAnnotations()
			policy, hasPolicy := annotations[helmspec.HookDeletePolicyAnnotation]
			deletesFirst := !hasPolicy || strings.Contains(policy, "before-hook-creation")
			isSame := object.GroupVersionKind().GroupKind() == id.GroupKind && object.GetName() == id.Name
			return isSame && deletesFirst && strings.Contains(annotations[helmspec.HookAnnotation], action)
		}
		if !disabled && slices.ContainsFunc(request.Render, isRerun) {
			hooks = append(hooks, &staleObject{Removal: Removal{ID: id}, DeletionFate: api.DeletionFate{Replace: true}})
		}
	}
	return hooks
}

// manifestOf returns the objects of the next revision. Hooks and the crds folders are no part of a revision,
// so Helm deletes an object that moves to either. A release still needs its CRDs, and withCRDs adds them.
func manifestOf(release *api.HelmRelease, render []stages.ChartObject, withCRDs bool) idSet {
	namespace := helmspec.DesiredIdentity(release).Namespace
	manifest := idSet{}
	for _, object := range render {
		leftOut := object.CRD && !withCRDs
		if _, isHook := object.GetAnnotations()[helmspec.HookAnnotation]; isHook || leftOut {
			continue
		}
		id := cliobject.UnstructuredToObjMetadata(object.Unstructured)
		id.Namespace = cmp.Or(id.Namespace, namespace)
		manifest[id] = true
		id.Namespace = "" // the kind may have no namespace
		manifest[id] = true
	}
	return manifest
}

// parseIDs leaves out the entries that do not parse.
func parseIDs(entries []string) (ids []ID) {
	for _, entry := range entries {
		if id, err := cliobject.ParseObjMetadata(entry); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
