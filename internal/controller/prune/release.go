package prune

import (
	"cmp"
	"maps"
	"slices"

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
	// Run needs only its ID and its Cause.
	Run    Run
	Policy Policy
}

// PlanRelease judges what Helm would delete. It returns nil if nothing is held or was approved.
//
// Helm cannot upgrade a part of a release, so a run must wait while any object is held. Nothing is applied
// meanwhile, and each run judges the whole set again. Only an approval lasts, so that it covers the retries.
func PlanRelease(request ReleaseRequest) *api.Deletions {
	rendered := manifestOf(request)
	var dropped, replaced []*staleObject
	for _, id := range parseIDs(request.Forecast.Upgraded) {
		if !rendered[id] {
			dropped = append(dropped, &staleObject{Removal: Removal{ID: id}})
		}
	}
	for _, id := range parseIDs(request.Forecast.Uninstalled) {
		if rendered[id] {
			replaced = append(replaced, &staleObject{Removal: Removal{ID: id}, DeletionFate: api.DeletionFate{Replace: true}})
		} else {
			dropped = append(dropped, &staleObject{Removal: Removal{ID: id}})
		}
	}
	from := Inventory{Size: request.Forecast.OutOf}
	from.Emptied = len(dropped) == from.Size || len(rendered) == 0
	all := slices.Concat(dropped, replaced)
	reasons := request.Policy.judgeRelease(dropped, replaced, from, rendered)

	saved := request.Self.Status.Deletions.Fates()
	var remembered []*staleObject
	for i, object := range all {
		if reasons[i] == "" {
			continue
		}
		fate, listed := saved.Of(nameOf(object.ID))
		if !listed || fate.Replace != object.Replace {
			fate = api.DeletionFate{Cause: request.Run.Cause, Run: request.Run.ID, Replace: object.Replace}
		}
		object.DeletionFate = fate
		if fate.State != api.DeletionDue {
			object.setState(api.DeletionHeld, reasons[i])
		}
		remembered = append(remembered, object)
	}
	if len(remembered) == 0 {
		return nil
	}
	approve(remembered, request.Self.Annotations[api.ApproveAnnotation])
	return &api.Deletions{Approval: approvalCode(remembered), OutOf: from.Size, Emptied: from.Emptied, Groups: group(remembered)}
}

// judgeRelease returns why each of dropped, and then each of replaced, is held, or "".
func (p Policy) judgeRelease(dropped, replaced []*staleObject, from Inventory, rendered idSet) []string {
	if p.Off {
		return make([]string, len(dropped)+len(replaced))
	}
	var removals []Removal
	for _, object := range dropped {
		removals = append(removals, object.Removal)
	}
	reasons := p.Judge(removals, from, slices.Collect(maps.Keys(rendered)))
	for i, object := range dropped {
		if kind := object.ID.GroupKind; kubeobj.ManagesObjects(kind) {
			reasons[i] = cmp.Or(reasons[i], "it would delete a "+kind.Kind+", and what that manages")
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

// manifestOf returns the objects of the next revision. Hooks and the crds folders are no part of a revision,
// so Helm deletes an object that moves to either.
func manifestOf(request ReleaseRequest) idSet {
	namespace := helmspec.DesiredIdentity(request.Self).Namespace
	manifest := idSet{}
	for _, object := range request.Render {
		if _, isHook := object.GetAnnotations()[helmspec.HookAnnotation]; isHook || object.CRD {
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
