package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	helmrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// finalize uninstalls all that a deleted HelmRelease has installed or adopted.
func (r *reconciliation) finalize(ctx context.Context) error {
	if err := r.uninstallPrevious(ctx); err != nil {
		return err
	}
	if err := r.uninstallOrphans(ctx); err != nil {
		return err
	}
	if err := r.sweep(ctx, nil); err != nil {
		return err
	}
	r.reportLeftovers()
	r.markUninstalled()
	return nil
}

// abandon finalizes a HelmRelease without uninstalling, because its kubeconfig or ServiceAccount was deleted
// first. Flux does the same.
func (r *reconciliation) abandon(why error) {
	r.applied.Abandoned = kubeobj.InventoryNames(inventoryOf(r.status))
	if latest := r.status.History.Latest(); latest != nil {
		message := fmt.Sprintf("Helm %s stays installed: %s", describeRelease(latest), why)
		r.recordEvent(latest, helmv2.UninstallFailedReason, message, true)
		r.notes = append(r.notes, message)
	}
	r.clearReleaseStatus()
	r.markUninstalled()
}

func (r *reconciliation) markUninstalled() {
	r.next = helmspec.NextNever
	r.removeConditions(helmv2.ReleasedCondition, helmv2.TestSuccessCondition, helmv2.RemediatedCondition)
}

// uninstallPrevious uninstalls the release that the status describes.
func (r *reconciliation) uninstallPrevious(ctx context.Context) error {
	former, err := r.openPrevious(ctx)
	if err == nil && former != nil {
		_, err = r.uninstallFrom(ctx, former, helmv2.ReleaseActionUninstall)
	}
	if err == nil {
		r.clearReleaseStatus()
	}
	return err
}

// openPrevious opens the release that the status describes. It returns nil if that release is gone or handed
// over, or if an earlier delivery has already replaced it.
func (r *reconciliation) openPrevious(ctx context.Context) (*store, error) {
	latest := r.status.History.Latest()
	if latest == nil || r.status.StorageNamespace == "" {
		return nil, nil
	}
	former, err := r.open(r.status.StorageNamespace, latest.Name)
	if last := former.last(); last == nil || last.Namespace != latest.Namespace || last.Chart.Metadata.Name != latest.ChartName {
		return nil, err
	}
	if handedOver, err := r.handOver(ctx, former); handedOver || err != nil {
		return nil, err
	}
	return former, nil
}

func (r *reconciliation) clearReleaseStatus() {
	r.status.ClearHistory()
	r.status.ClearFailures()
	r.status.StorageNamespace = ""
	r.status.Inventory = nil
	r.removeConditions(helmv2.TestSuccessCondition, helmv2.RemediatedCondition, helmv2.DriftedCondition)
}

func (r *reconciliation) uninstallOrphans(ctx context.Context) error {
	orphans, err := r.orphans(ctx)
	if err != nil {
		return err
	}
	for _, orphan := range orphans {
		if _, err := r.uninstallFrom(ctx, orphan, helmv2.ReleaseActionUninstall); err != nil {
			return err
		}
	}
	return nil
}

// orphans returns the releases that the spec no longer asks for, and that a run of this HelmRelease
// made before it crashed without saving the status. It leaves out those that are handed over.
func (r *reconciliation) orphans(ctx context.Context) (orphans []*store, _ error) {
	namespace := r.object.GetStorageNamespace()
	records := &metav1.PartialObjectMetadataList{}
	records.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := r.cluster.client.List(ctx, records, client.InNamespace(namespace), client.MatchingLabels{"owner": "helm", ownerLabel: string(r.object.UID)})
	if apierrors.IsForbidden(err) {
		return nil, nil // a user who may not list them cannot have installed anything
	} else if err != nil {
		return nil, fmt.Errorf("listing Helm's records in the namespace %s: %w", namespace, err)
	}
	var names []string
	for _, record := range records.Items {
		name := record.Labels["name"]
		isDesired := r.desired != nil && name == r.desired.Name
		if !isDesired && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		orphan, err := r.open(namespace, name)
		if err != nil {
			return nil, err
		}
		if !r.owns(orphan.last()) {
			continue
		}
		handedOver, err := r.handOver(ctx, orphan)
		if err != nil {
			return nil, err
		}
		if !handedOver {
			orphans = append(orphans, orphan)
		}
	}
	return orphans, nil
}

// uninstall uninstalls the release that the spec asks for, and keeps its snapshot.
func (r *reconciliation) uninstall(ctx context.Context, why helmv2.ReleaseAction) error {
	left, failure := r.uninstallFrom(ctx, r.store, why)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := r.store.read(); err != nil {
		return err
	}
	r.refreshHistory()
	if latest := r.status.History.Latest(); latest != nil && left != nil && left.is(common.StatusUninstalled) && isSnapshotOf(latest, left) {
		updateSnapshot(latest, left).Action = why
	}
	if last := r.store.last(); failure == nil && last != nil && !last.is(common.StatusUninstalled) {
		return fmt.Errorf("Helm has not recorded its uninstall of %s", r.store.name)
	}
	return failure
}

// unexpectedUninstallError reports an uninstall that the spec does not ask for. The stage neither finishes nor
// undoes it: a person or a pre-delete hook may have stopped it on purpose, with the whole release still running.
func (r *reconciliation) unexpectedUninstallError() error {
	last := r.store.last()
	return stages.Fail(pendingReason, fmt.Errorf(
		"Helm %s is in uninstalling state, which the HelmRelease does not ask for: to keep it, run 'helm rollback %s %d -n %s'; to install it anew, run 'helm uninstall %[2]s -n %[4]s'",
		describeRelease(updateSnapshot(&helmv2.Snapshot{}, last)), last.Name, last.Version, r.store.namespace))
}

// uninstallFrom returns the newest revision as Helm has left it, and a [stages.Failure] if Helm fails.
func (r *reconciliation) uninstallFrom(ctx context.Context, from *store, why helmv2.ReleaseAction) (left *revision, _ error) {
	spec := r.object.GetUninstall()
	last := from.last()
	if last.is(common.StatusUninstalled) && spec.KeepHistory {
		return last, nil
	}
	if why == helmv2.ReleaseActionUninstallRemediation {
		from.remover = string(r.object.UID)
	}
	uninstall := action.NewUninstall(r.configuration(ctx, from))
	uninstall.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	uninstall.WaitStrategy = r.waitStrategy(spec.DisableWait)
	uninstall.DisableHooks = spec.DisableHooks
	uninstall.KeepHistory = spec.KeepHistory
	uninstall.DeletionPropagation = spec.GetDeletionPropagation()
	var response *helmrelease.UninstallReleaseResponse
	failure := r.checkReadable(ctx, last)
	if failure == nil {
		response, failure = uninstall.Run(from.name)
	}
	if response != nil {
		left = asRevision(response.Release)
		if response.Info != "" {
			r.notes = append(r.notes, r.redact(strings.Join(strings.Fields(response.Info), " ")))
		}
	} else if failure != nil {
		failure = errors.Join(append([]error{failure}, from.deleteErrors...)...) // Helm only logs why a delete failed
	}
	r.recordUninstall(updateSnapshot(&helmv2.Snapshot{}, last), why, failure)
	if failure != nil {
		return left, stages.Fail(helmv2.UninstallFailedReason, errors.New(r.actions[len(r.actions)-1].Message))
	}
	return left, nil
}

// checkReadable must pass before an uninstall. Helm skips an object that it cannot read and still deletes its
// records, which would leave nothing to retry from.
func (r *reconciliation) checkReadable(ctx context.Context, last *revision) error {
	if last.is(common.StatusUninstalled) {
		return nil
	}
	objects, err := r.objectsOf(last)
	for _, object := range objects {
		if isKept(object) {
			continue
		}
		if _, err := r.cluster.versionOf(ctx, object); err != nil && !apimeta.IsNoMatchError(err) {
			return fmt.Errorf("reading %s: %w", kubeobj.NameOf(object), err)
		}
	}
	return err
}

func (r *reconciliation) recordUninstall(of *helmv2.Snapshot, why helmv2.ReleaseAction, failure error) {
	subject := "Helm uninstall remediation for " + describeRelease(of)
	switch remediates := why == helmv2.ReleaseActionUninstallRemediation; {
	case remediates && failure != nil:
		r.reportFailure(helmv2.RemediatedCondition, helmv2.UninstallFailedReason, of, subject+" failed", failure)
	case remediates:
		r.reportSuccess(helmv2.RemediatedCondition, helmv2.UninstallSucceededReason, of, subject+" succeeded")
	case failure != nil:
		r.reportFailure(helmv2.ReleasedCondition, helmv2.UninstallFailedReason, of, "Helm uninstall failed for "+describeRelease(of), failure)
	default:
		message := "Helm uninstall succeeded for " + describeRelease(of)
		r.setCondition(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UninstallSucceededReason, message)
		r.recordEvent(of, helmv2.UninstallSucceededReason, message, false)
	}
}
