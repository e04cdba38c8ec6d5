package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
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
	if err := r.uninstallFormer(ctx); err != nil {
		return err
	}
	if err := r.uninstallStrays(ctx); err != nil {
		return err
	}
	r.showGone()
	return nil
}

// abandon lets a deleted HelmRelease go whose kubeconfig or ServiceAccount went first, as in Flux.
func (r *reconciliation) abandon(why error) {
	r.applied.Abandoned = kubeobj.InventoryNames(inventoryOf(r.status))
	if latest := r.status.History.Latest(); latest != nil {
		message := fmt.Sprintf("Helm %s stays installed: %s", named(latest), why)
		r.announce(latest, helmv2.UninstallFailedReason, message, true)
		r.notes = append(r.notes, message)
	}
	r.forgetRelease()
	r.showGone()
}

func (r *reconciliation) showGone() {
	r.next = helmspec.NextNever
	r.remove(helmv2.ReleasedCondition, helmv2.TestSuccessCondition, helmv2.RemediatedCondition)
}

// uninstallFormer uninstalls the release that the status describes.
func (r *reconciliation) uninstallFormer(ctx context.Context) error {
	former, err := r.openFormer()
	if err == nil && former != nil {
		_, err = r.uninstallFrom(ctx, former, helmv2.ReleaseActionUninstall)
	}
	if err == nil {
		r.forgetRelease()
	}
	return err
}

// openFormer returns nil if that release is gone, or if an earlier delivery has put its successor in its place.
func (r *reconciliation) openFormer() (*store, error) {
	latest := r.status.History.Latest()
	if latest == nil || r.status.StorageNamespace == "" {
		return nil, nil
	}
	former, err := r.open(r.status.StorageNamespace, latest.Name)
	if last := former.last(); last == nil || last.Namespace != latest.Namespace || last.Chart.Metadata.Name != latest.ChartName {
		return nil, err
	}
	return former, err
}

func (r *reconciliation) forgetRelease() {
	r.status.ClearHistory()
	r.status.ClearFailures()
	r.status.StorageNamespace, r.status.Inventory = "", nil
	r.remove(helmv2.TestSuccessCondition, helmv2.RemediatedCondition, helmv2.DriftedCondition)
}

// uninstallStrays uninstalls the releases that this HelmRelease's runs have made without
// living to put them in the status, and that the spec no longer asks for.
func (r *reconciliation) uninstallStrays(ctx context.Context) error {
	namespace := r.object.GetStorageNamespace()
	records := &metav1.PartialObjectMetadataList{}
	records.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := r.cluster.client.List(ctx, records, client.InNamespace(namespace), client.MatchingLabels{"owner": "helm", ownerLabel: string(r.object.UID)})
	if apierrors.IsForbidden(err) {
		return nil // a user who may not list them cannot have installed anything
	} else if err != nil {
		return fmt.Errorf("listing Helm's records in the namespace %s: %w", namespace, err)
	}
	var names []string
	for _, record := range records.Items {
		if name := record.Labels["name"]; !slices.Contains(names, name) && (r.want == nil || name != r.want.Name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		stray, err := r.open(namespace, name)
		if err == nil && r.made(stray.last()) {
			_, err = r.uninstallFrom(ctx, stray, helmv2.ReleaseActionUninstall)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	if latest := r.status.History.Latest(); latest != nil && left != nil && left.is(common.StatusUninstalled) && isOf(latest, left) {
		observe(latest, left).Action = why
	}
	if last := r.store.last(); failure == nil && last != nil && !last.is(common.StatusUninstalled) {
		return fmt.Errorf("Helm has not recorded its uninstall of %s", r.store.name)
	}
	return failure
}

// leaveUninstall neither finishes nor undoes an uninstall. Someone may have stopped it
// on purpose, or a pre-delete hook may have, with all of the release still running.
func (r *reconciliation) leaveUninstall() error {
	last := r.store.last()
	return stages.Fail(pendingReason, fmt.Errorf(
		"Helm %s is in uninstalling state, which the HelmRelease does not ask for: to keep it, run 'helm rollback %s %d -n %s'; to install it anew, run 'helm uninstall %[2]s -n %[4]s'",
		named(observe(&helmv2.Snapshot{}, last)), last.Name, last.Version, r.store.namespace))
}

// uninstallFrom returns the newest revision as Helm has left it, and a [stages.Failure] if Helm fails.
func (r *reconciliation) uninstallFrom(ctx context.Context, from *store, why helmv2.ReleaseAction) (left *revision, _ error) {
	spec, last := r.object.GetUninstall(), from.last()
	if last.is(common.StatusUninstalled) && spec.KeepHistory {
		return last, nil
	}
	if why == helmv2.ReleaseActionUninstallRemediation {
		from.remover = string(r.object.UID)
	}
	uninstall := action.NewUninstall(r.configuration(ctx, from))
	uninstall.Timeout, uninstall.WaitStrategy = spec.GetTimeout(r.object.GetTimeout()).Duration, r.waitStrategy(spec.DisableWait)
	uninstall.DisableHooks, uninstall.KeepHistory, uninstall.DeletionPropagation = spec.DisableHooks, spec.KeepHistory, spec.GetDeletionPropagation()
	var response *helmrelease.UninstallReleaseResponse
	failure := r.checkReadable(ctx, last)
	if failure == nil {
		response, failure = uninstall.Run(from.name)
	}
	if response != nil {
		if left = asRevision(response.Release); response.Info != "" {
			r.notes = append(r.notes, r.mask(strings.Join(strings.Fields(response.Info), " ")))
		}
	} else if failure != nil {
		failure = errors.Join(append([]error{failure}, from.refusals...)...) // Helm tells only its log why it could not delete
	}
	r.recordUninstall(observe(&helmv2.Snapshot{}, last), why, failure)
	if failure != nil {
		return left, stages.Fail(helmv2.UninstallFailedReason, errors.New(r.actions[len(r.actions)-1].Message))
	}
	return left, nil
}

// checkReadable comes before an uninstall. Helm steps over an object that it cannot
// read, and still drops its records, so nothing would be left to try again from.
func (r *reconciliation) checkReadable(ctx context.Context, last *revision) error {
	if last.is(common.StatusUninstalled) {
		return nil
	}
	objects, err := r.objectsOf(last)
	for _, object := range objects {
		if object.GetAnnotations()[kube.ResourcePolicyAnno] == kube.KeepPolicy {
			continue
		}
		if _, err := r.cluster.versionOf(ctx, object); err != nil && !apimeta.IsNoMatchError(err) {
			return fmt.Errorf("reading %s: %w", kubeobj.NameOf(object), err)
		}
	}
	return err
}

func (r *reconciliation) recordUninstall(of *helmv2.Snapshot, why helmv2.ReleaseAction, failure error) {
	remedy := "Helm uninstall remediation for " + named(of)
	switch remediates := why == helmv2.ReleaseActionUninstallRemediation; {
	case remediates && failure != nil:
		r.reportFailure(helmv2.RemediatedCondition, helmv2.UninstallFailedReason, of, remedy+" failed", failure)
	case remediates:
		r.reportSuccess(helmv2.RemediatedCondition, helmv2.UninstallSucceededReason, of, remedy+" succeeded")
	case failure != nil:
		r.reportFailure(helmv2.ReleasedCondition, helmv2.UninstallFailedReason, of, "Helm uninstall failed for "+named(of), failure)
	default:
		message := "Helm uninstall succeeded for " + named(of)
		r.set(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UninstallSucceededReason, message)
		r.announce(of, helmv2.UninstallSucceededReason, message, false)
	}
}
