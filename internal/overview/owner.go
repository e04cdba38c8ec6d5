package overview

import (
	"cmp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// OwnerOf describes a Kustomization, a HelmRelease, a Fleet, a ChangePolicy or a source.
func OwnerOf(object client.Object) view.Owner {
	switch object := object.(type) {
	case *api.Kustomization:
		return kustomizationOwner(object)
	case *api.HelmRelease:
		return releaseOwner(object)
	case *fleet.Fleet:
		return fleetOwner(object)
	case *changepolicy.ChangePolicy:
		return policyOwner(object)
	case sourcespec.Object:
		return sourceOwner(object)
	}
	return view.Owner{}
}

// newOwner describes an object as far as its Ready condition does.
func newOwner(kind string, object controller.Object, suspended bool) view.Owner {
	ready := controller.Ready(object)
	owner := view.Owner{
		Key:   controller.KeyOf(controller.NewRef(kind, object.GetNamespace(), object.GetName())),
		State: view.Progressing, Reason: ready.Reason, Message: ready.Message, Since: ready.LastTransitionTime.UTC(),
	}
	switch {
	case suspended:
		owner.State = view.Suspended
	case isUnserved(ready.Reason):
		owner.State = view.Failed
	case ready.ObservedGeneration != object.GetGeneration():
	case ready.Status == metav1.ConditionTrue:
		owner.State = view.Ready
	case ready.Reason == meta.DependencyNotReadyReason, ready.Reason == api.DeletionsHeldCondition, ready.Reason == api.ChangeHeldReason:
		owner.State = view.Waiting
	case ready.Status == metav1.ConditionFalse:
		owner.State = view.Failed
	}
	name, isApplied := kubeobj.ParentOf(object)
	if parent := controller.KeyOf(controller.Ref{Kind: kustomizev1.KustomizationKind, ObjectKey: name}); isApplied && parent != owner.Key {
		owner.Parent = parent
	}
	return owner
}

// isUnserved reports whether a reason says that Sluice itself lacks a part.
func isUnserved(reason string) bool {
	return reason == controller.NoWorkerReason || reason == controller.StoreUnavailableReason
}

// applierOwner describes what a Kustomization and a HelmRelease have in common.
func applierOwner(self controller.Applier) view.Owner {
	owner := newOwner(self.Ref.Kind, self.Object, self.Suspended)
	runs := self.Runs
	inventory := self.Inventory()
	owner.Key = self.Key
	owner.Source = controller.KeyOf(self.Source)
	owner.Run = runs.LastFinishedRun
	owner.AppliedRun = runs.AdmittedRun
	owner.Warnings = runs.Warnings
	owner.MoreWarnings = runs.MoreWarnings
	owner.Objects = len(inventory)
	owner.Inventory = func() []string { return shownNames(inventory, runs.Masking) }
	owner.Deletions = withoutDigests(*self.Deletions)
	owner.Held = owner.Deletions.CountHeld()
	owner.Change = ifHeld(runs.Change)
	owner.Rollback = *self.Rollback
	owner.RolledBack = owner.Rollback != nil
	if owner.RolledBack {
		owner.Request = findRequest(runs.Requests, api.RollbackAction)
	}
	return owner
}

// addFailure lets the last failed run speak for an owner that is not ready, through its retries. The owner's Applied must be set.
func addFailure(owner *view.Owner, failure *api.Failure) {
	if failure == nil || owner.State == view.Ready {
		return
	}
	if applied := failure.Applied; applied != nil {
		owner.Applied = applied.Revision
		owner.AppliedRun = applied.Run
	} else if failure.Run == owner.AppliedRun {
		owner.AppliedRun = ""
	}
	owner.Retrying = owner.State == view.Progressing
	hasReachedCluster := failure.PartlyApplied || (failure.Applied != nil && failure.Applied.Run == failure.Run)
	if owner.Reason == api.ChangeHeldReason && hasReachedCluster { // the fix may be what is held
		owner.State = view.Failed
		owner.Reason = failure.Reason
	}
	failsOtherwise := owner.State == view.Failed && owner.Reason != failure.Reason
	if failsOtherwise || owner.State == view.Waiting {
		return
	}
	if owner.Retrying {
		owner.State = view.Failed
	}
	owner.Failure = failure
	owner.Reason = failure.Reason
	owner.Message = cmp.Or(failure.Message, owner.Message)
	owner.Since = failure.Since.UTC()
	owner.Tried = failure.Revision
}

// wouldRollBack reports whether a rollback to target would undo a change that a failed run has made to the cluster.
func wouldRollBack(failure *api.Failure, target api.HealthyRender) bool {
	if failure == nil || failure.Healthy == nil || failure.Healthy.Run != target.Run || len(failure.Changes) == 0 {
		return false
	}
	isApplied := failure.Applied != nil && failure.Applied.Run == failure.Run
	return isApplied || failure.PartlyApplied
}

func kustomizationOwner(k *api.Kustomization) view.Owner {
	self := controller.ApplierOf(k)
	status := &k.Status
	owner := applierOwner(self)
	owner.Revision = cmp.Or(status.LastAppliedRevision, status.LastAttemptedRevision)
	owner.Applied = status.LastAppliedRevision
	if owner.State == view.Failed && status.LastAttemptedRevision != status.LastAppliedRevision {
		owner.Tried = status.LastAttemptedRevision
	}
	addFailure(&owner, status.Failure)
	target, _ := status.RollbackTarget()
	owner.CanRollBack = wouldRollBack(owner.Failure, target)
	owner.WaitsFor = waitsFor(self, owner)
	if member := k.Spec.Member; member != nil {
		owner.Parent = controller.KeyOf(controller.NewRef(fleet.Kind, k.Namespace, member.Fleet))
	}
	return owner
}

func releaseOwner(release *api.HelmRelease) view.Owner {
	self := controller.ApplierOf(release)
	status := &release.Status
	owner := applierOwner(self)
	owner.Revision = status.LastAttemptedRevision
	if i := slices.IndexFunc(status.History, func(snapshot *helmv2.Snapshot) bool { return snapshot.Status == "deployed" }); i >= 0 {
		owner.Applied = status.History[i].ChartVersion
	}
	// A release stays Ready when its objects fail later.
	if healthy := apimeta.FindStatusCondition(status.Conditions, meta.HealthyCondition); owner.State == view.Ready && healthy != nil && healthy.Status == metav1.ConditionFalse {
		owner.State = view.Failed
		owner.Reason = healthy.Reason
		owner.Message = healthy.Message
		owner.Since = healthy.LastTransitionTime.UTC()
	}
	addFailure(&owner, status.Failure)
	target, _ := status.RollbackTarget()
	owner.CanRollBack = wouldRollBack(owner.Failure, target)
	owner.WaitsFor = waitsFor(self, owner)
	return owner
}

func fleetOwner(f *fleet.Fleet) view.Owner {
	status := &f.Status
	owner := newOwner(fleet.Kind, f, false)
	owner.Revision = status.Rollout.Revision
	owner.Source = controller.KeyOf(controller.SourceOf(f.Namespace, &f.Spec.Template.Spec))
	owner.Fleet = status
	owner.Change = ifHeld(status.Change)
	owner.RolledBack = status.Phase == fleet.RollingBack || status.Phase == fleet.RolledBack
	owner.CanRollBack = status.Phase == fleet.Halted && status.LastGood != nil && owner.Reason == string(fleet.Halted)
	switch {
	case owner.RolledBack:
		owner.Request = findRequest(status.Requests, api.RollbackAction)
	case rollout.IsPaused(f):
		owner.Request = findRequest(status.Requests, api.PauseAction)
	}
	switch {
	case owner.Reason == string(fleet.Paused) || owner.Reason == string(fleet.AwaitingApproval):
		owner.State = view.Waiting
	case owner.Reason == string(fleet.Halted): // its clusters run different revisions
		owner.Tried = status.Rollout.Revision
	case owner.Reason == string(fleet.RolledBack):
		owner.Tried = status.Rollout.Revision
		owner.Applied = cmp.Or(status.LastGood, &fleet.Rollout{}).Revision
	case owner.Reason == meta.ArtifactFailedReason || owner.Reason == fleet.FetchFailedReason:
		owner.WaitsFor = []bus.Key{owner.Source}
	case owner.Reason == meta.DependencyNotReadyReason:
		for _, dependency := range f.Spec.DependsOn {
			owner.WaitsFor = append(owner.WaitsFor, controller.KeyOf(controller.NewRef(fleet.Kind, f.Namespace, dependency.Name)))
		}
	}
	for _, cluster := range status.Clusters {
		if cluster.State == fleet.Held && status.RemovalCode != "" {
			owner.Held++
		}
	}
	return owner
}

func sourceOwner(object sourcespec.Object) view.Owner {
	source := sourcespec.ViewOf(object)
	owner := newOwner(source.Kind.Name, object, source.Suspended)
	if artifact := object.GetArtifact(); artifact != nil {
		owner.Revision = artifact.Revision
		owner.Applied = artifact.Revision
	}
	switch object := object.(type) {
	case *sourcev1.HelmRepository:
		if object.Spec.Type == sourcev1.HelmRepositoryTypeOCI { // it has no status
			owner.State = view.Ready
		}
	case *sourcev1.HelmChart:
		owner.WaitsFor = []bus.Key{controller.KeyOf(controller.NewRef(object.Spec.SourceRef.Kind, object.Namespace, object.Spec.SourceRef.Name))}
	}
	if owner.State != view.Failed {
		owner.WaitsFor = nil
	}
	return owner
}

func policyOwner(policy *changepolicy.ChangePolicy) view.Owner {
	owner := newOwner(changepolicy.Kind, policy, false)
	for _, warning := range policy.Status.Warnings {
		owner.Warnings = append(owner.Warnings, api.Warning{Message: warning})
	}
	return owner
}

func ifHeld(change *api.PendingChange) *api.PendingChange {
	if change.IsHeld() {
		return change
	}
	return nil
}

func findRequest(requests []api.Request, action string) *api.Request {
	if i := slices.IndexFunc(requests, func(request api.Request) bool { return request.Action == action }); i >= 0 {
		return &requests[i]
	}
	return nil
}

func shownNames(inventory []kustomizev1.ResourceRef, masking *api.Masking) []string {
	names := kubeobj.InventoryNames(inventory)
	for i, name := range names {
		names[i] = masking.Show(name)
	}
	return names
}

// withoutDigests leaves out what would let a viewer test guesses about a masked name.
func withoutDigests(deletions *api.Deletions) *api.Deletions {
	if deletions == nil {
		return nil
	}
	shown := deletions.DeepCopy()
	shown.Salt = ""
	for i := range shown.Groups {
		shown.Groups[i].Digests = nil
	}
	return shown
}
