package overview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api"

	"al.essio.dev/pkg/shellescape"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/view"
)

func command(words ...string) string { return shellescape.QuoteCommand(words) }

// argument names an owner for the sluice command.
func argument(owner view.Owner) string {
	if owner.Kind == fleet.Kind {
		return owner.Namespace + "/" + owner.Name
	}
	return controller.NewRef(owner.Kind, owner.Namespace, owner.Name).Argument()
}

func kubectl(verb string, owner view.Owner, more ...string) string {
	return command(append([]string{"kubectl", "-n", owner.Namespace, verb, strings.ToLower(owner.Kind), owner.Name}, more...)...)
}

// commandForFailure returns what ends a failure soonest or, if Sluice cannot tell, what shows more of it.
func commandForFailure(owner view.Owner) string {
	commit, hasOneCause := soleCommit(owner.Failure)
	switch {
	case owner.Kind == fleet.Kind && owner.CanRollBack:
		return command("sluice", "fleet", "rollback", argument(owner))
	case owner.Kind == fleet.Kind && len(owner.Fleet.Clusters) > 0:
		return command("sluice", "fleet", argument(owner))
	case owner.CanRollBack && owner.Parent.Kind == fleet.Kind:
		return command("sluice", "fleet", "rollback", owner.Parent.Namespace+"/"+owner.Parent.Name)
	case owner.CanRollBack:
		return command("sluice", "rollback", argument(owner))
	case owner.Reason == api.RollbackFailedReason:
		return commandToRelease(owner)
	case hasOneCause && commit.Merge:
		return command("git", "revert", "--mainline", "1", fmt.Sprintf("%.12s", commit.Hash))
	case hasOneCause:
		return command("git", "revert", fmt.Sprintf("%.12s", commit.Hash))
	case isUnserved(owner.Reason):
		return command("kubectl", "get", "pods", "--all-namespaces", "--selector", "app.kubernetes.io/name in (sluice, sluice-nats)")
	}
	return kubectl("describe", owner)
}

// soleCommit returns the one commit that has made all changes since the last healthy run, if there is one.
func soleCommit(failure *api.Failure) (_ api.Commit, found bool) {
	if failure == nil || len(failure.Changes) == 0 || failure.MoreChanges > 0 {
		return api.Commit{}, false
	}
	first := failure.Changes[0].Commits
	for _, change := range failure.Changes {
		if len(change.Commits) != 1 || change.Commits[0] != first[0] {
			return api.Commit{}, false
		}
	}
	return first[0], true
}

func commandForWait(owner view.Owner) string {
	if owner.Fleet == nil || owner.Reason == meta.DependencyNotReadyReason {
		return ""
	}
	isPending := func(cluster fleet.ClusterStatus) bool {
		return cluster.Wave == owner.Fleet.Wave && cluster.State == fleet.Pending
	}
	if !slices.ContainsFunc(owner.Fleet.Clusters, isPending) { // its members hold deletions
		return ""
	}
	return command("sluice", "fleet", "approve", argument(owner))
}

func commandForChange(owner view.Owner) string {
	return command("sluice", "approve", controller.NewRef(owner.Kind, owner.Namespace, owner.Name).Argument(), "--change", "--dry-run")
}

func commandToApprove(owner view.Owner) string {
	if owner.Kind == fleet.Kind {
		return command("sluice", "fleet", "remove", argument(owner))
	}
	return command("sluice", "approve", argument(owner), "--code", owner.Deletions.Approval)
}

func commandToRelease(owner view.Owner) string {
	switch {
	case owner.Kind == fleet.Kind && owner.Request != nil:
		return command("sluice", "fleet", "resume", argument(owner))
	case owner.Kind == fleet.Kind, owner.Parent.Kind == fleet.Kind && owner.Request == nil:
		return "" // spec.rollbackOnFailure, or the member's Fleet, has rolled back
	}
	return command("sluice", "rollback", "--release", argument(owner))
}

func commandToResume(owner view.Owner) string {
	switch owner.Kind {
	case fleet.Kind:
		return command("sluice", "fleet", "resume", argument(owner))
	case kustomizev1.KustomizationKind, helmv2.HelmReleaseKind:
		return command("flux", "-n", owner.Namespace, "resume", strings.ToLower(owner.Kind), owner.Name)
	}
	return kubectl("patch", owner, "--type", "merge", "--patch", `{"spec":{"suspend":false}}`)
}
