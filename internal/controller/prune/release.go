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

// ReleaseRequest describes a HelmRelease's run. It waits at the gate, or has left the release in sync.
// Forecast and Render are zero unless the run may upgrade.
type ReleaseRequest struct {
	Self     *api.HelmRelease
	Forecast helmspec.Forecast
	Render   []stages.ChartObject
	Run      Run
	// Created has the names of the objects that the runs which a rollback undoes created.
	Created map[string]bool
	// Moves has the objects that Helm leaves to other owners.
	Moves  Moves
	Policy Policy
}

// Stale returns all the objects that [FindMoves] must look at.
func (r ReleaseRequest) Stale() []ID {
	if r.Self.DeletionTimestamp.IsZero() {
		return slices.Concat(r.dropped(), r.leftovers())
	}
	return slices.Concat(uninstalledWith(r.Self, true), parseIDs(r.Self.Status.Leftovers))
}

// dropped returns the objects that Helm would delete, and that the run does not render.
func (r ReleaseRequest) dropped() []ID {
	return r.notRendered(slices.Concat(r.Forecast.Upgraded, r.Forecast.Uninstalled))
}

func (r ReleaseRequest) notRendered(entries []string) []ID {
	rendered := manifestOf(r.Self, r.Render, false)
	return slices.DeleteFunc(parseIDs(entries), func(id ID) bool { return rendered[id] })
}

// RollbackCause begins the cause of a rollback's deletions. The id of a run follows.
const RollbackCause = "the rollback to run "

// ReleasePlan is the verdict on what Helm would delete.
type ReleasePlan struct {
	// Deletions is nil if nothing is held, was approved, or is left over.
	Deletions *api.Deletions
	// Held has the ids of the objects whose approval the upgrade must wait for.
	Held []string
	// AwaitsPeers says that the upgrade must wait until others have shown whether they take an object over.
	AwaitsPeers bool
	// Leftovers has the ids of the objects that the upgrade leaves in place, or that an earlier one has left.
	// Delete has those of them that may be deleted now.
	Leftovers []string
	Delete    []string
}

// PlanRelease judges what Helm would delete, and the release's leftovers.
//
// Helm cannot upgrade a part of a release, so a run must wait while any object that it drops is held. Nothing is
// applied meanwhile, and each run judges the whole set again. Only an approval lasts, so that it covers the retries.
func PlanRelease(request ReleaseRequest) ReleasePlan {
	plan := ReleasePlan{Leftovers: request.renderedLeftovers()}
	lost, from := judgeUpgrade(request)
	mayMove := func(object *staleObject) bool { return !object.Replace && !request.Run.Rollback } // a rollback is no commit
	plan.AwaitsPeers = request.Moves.Peers.IsUnderWay() && slices.ContainsFunc(lost, mayMove)

	// A HelmRelease may be unable to render until this one is upgraded, so a hold must not stop the upgrade then.
	mayNeedUpgrade := slices.ContainsFunc(request.Moves.WaitsFor, IsRelease)
	var blocking []*staleObject
	left := slices.Concat(judgeLeftovers(request), pendingMoves(request))
	for _, object := range lost {
		isHeld := object.State != ""
		defers := request.Moves.Peers == Stuck && mayMove(object)
		letsUpgradePass := !isHeld || mayNeedUpgrade
		switch {
		case defers && letsUpgradePass:
			left = append(left, object)
		case isHeld:
			blocking = append(blocking, object)
		}
	}
	for _, object := range left {
		settleLeftover(object, request.Moves)
	}
	all := slices.Concat(blocking, left)
	if len(all) == 0 {
		return plan
	}
	for _, object := range all {
		object.hintAtOwners(request.Moves.WaitsFor)
	}

	salt := saltFor(request.Self.Status.Deletions, request.Run)
	approve(all, request.Self.Annotations[api.ApproveAnnotation], salt)
	plan.Deletions = &api.Deletions{Approval: approvalCode(all, salt), Salt: salt, OutOf: from.Size, Emptied: from.Emptied, Groups: group(all)}
	plan.Deletions.WaitsFor = request.Moves.WaitsFor
	plan.Held = entriesIn(blocking, api.DeletionHeld)
	plan.Leftovers = append(plan.Leftovers, entriesIn(left)...)
	if !request.Moves.Peers.IsUnderWay() { // an approval may be older than the commit that moves the object
		plan.Delete = entriesIn(left, api.DeletionDue)
	}
	return plan
}

// judgeUpgrade returns the objects that Helm would delete, and that have no new owner. Those that the guard lets pass have no state.
func judgeUpgrade(request ReleaseRequest) (lost []*staleObject, from Inventory) {
	rendered := manifestOf(request.Self, request.Render, false)
	var dropped, replaced []*staleObject
	for _, id := range request.dropped() {
		dropped = append(dropped, &staleObject{Removal: Removal{ID: id}})
	}
	for _, id := range parseIDs(request.Forecast.Uninstalled) {
		if rendered[id] {
			replaced = append(replaced, &staleObject{Removal: Removal{ID: id}, DeletionFate: api.DeletionFate{Replace: true}})
		}
	}
	from.Size = request.Forecast.OutOf
	keepsNothing := len(dropped) == from.Size || len(rendered) == 0
	from.Emptied = len(dropped) > 0 && keepsNothing
	dropped = slices.DeleteFunc(dropped, func(object *staleObject) bool { return request.Moves.has(object.ID) })
	hooks := rerunHooks(request)
	reasons := judgeRelease(request, dropped, replaced, from, rendered)
	for _, hook := range hooks {
		reasons = append(reasons, "the "+hook.ID.GroupKind.Kind+" is a hook, which Helm deletes to create it again")
	}

	lost = slices.Concat(dropped, replaced, hooks)
	saved := request.Self.Status.Deletions.Fates()
	for i, object := range lost {
		fate, listed := saved.Of(nameOf(object.ID))
		// An approval for a rollback is none for the commit that ends it, nor the reverse.
		sameKindOfChange := strings.HasPrefix(fate.Cause, RollbackCause) == request.Run.Rollback
		if !listed || fate.Replace != object.Replace || !sameKindOfChange {
			fate = api.DeletionFate{Cause: request.Run.Cause, Run: request.Run.ID, Replace: object.Replace}
		}
		object.DeletionFate = fate
		switch {
		case object.isApproved():
		case reasons[i] != "" && !request.Policy.Off:
			object.setState(api.DeletionHeld, reasons[i])
		default:
			object.setState("", "")
		}
	}
	return lost, from
}

// entriesIn returns the sorted ids of the objects that are in one of states, or of all if none is given.
func entriesIn(objects []*staleObject, states ...api.DeletionState) (entries []string) {
	for _, object := range objects {
		if len(states) == 0 || slices.Contains(states, object.State) {
			entries = append(entries, object.ID.String())
		}
	}
	slices.Sort(entries)
	return entries
}

// judgeRelease returns why each of dropped, and then each of replaced, is held, or "".
func judgeRelease(request ReleaseRequest, dropped, replaced []*staleObject, from Inventory, rendered idSet) []string {
	var removals []Removal
	for _, object := range dropped {
		removals = append(removals, object.Removal)
	}
	reasons := request.Policy.Judge(removals, from, slices.Collect(maps.Keys(rendered)))
	for i, object := range dropped {
		reasons[i] = cmp.Or(reasons[i], whyGuarded(object.ID))
		if request.Run.Rollback && !request.Created[nameOf(object.ID)] {
			reasons[i] = cmp.Or(reasons[i], takenOverReason)
		}
	}
	for _, object := range replaced {
		reason := ""
		if kind := object.ID.GroupKind; kubeobj.IsGuarded(kind) {
			reason = "the uninstall of the former release would delete the " + kind.Kind + ", to create it again"
		}
		reasons = append(reasons, reason)
	}
	return reasons
}

// whyGuarded says why the deletion of one of a release's objects is held whatever else goes, or returns "".
func whyGuarded(id ID) string {
	if kubeobj.ManagesObjects(id.GroupKind) {
		return "it would delete a " + id.GroupKind.Kind + ", and what that manages"
	}
	return Policy{}.judgeOne(Removal{ID: id})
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
