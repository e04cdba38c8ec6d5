package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Helm knows only the objects of the deployed revision. A leftover is an object that is no longer among those,
// and that Sluice has yet to delete or hand over.

// stranded returns the objects that only the failed revisions since the deployed one have: those that they created, and those that they took over.
func (r *reconciliation) stranded(ctx context.Context) (created, takenOver []string, _ error) {
	known, err := r.entriesOf(r.store.current())
	if err != nil {
		return nil, nil, err
	}
	for _, failed := range r.store.sinceLastSuccess() {
		objects, err := r.objectsOf(failed)
		if err != nil {
			return nil, nil, err
		}
		for _, listed := range objects {
			id := object.UnstructuredToObjMetadata(listed).String()
			if known.Has(id) {
				continue
			}
			known.Insert(id)
			live, err := r.cluster.metadataOf(ctx, listed)
			isOwn := err == nil && failed.owns(live)
			switch {
			case !isOwn, isKept(live), r.installation.WhyProtected(listed) != "":
			case failed.isYoungerThan(live):
				takenOver = append(takenOver, id)
			default:
				created = append(created, id)
			}
		}
	}
	return created, takenOver, nil
}

// entriesOf returns the ids of a revision's objects. The revision may be nil.
func (r *reconciliation) entriesOf(stored *revision) (sets.Set[string], error) {
	entries := sets.New[string]()
	if stored == nil {
		return entries, nil
	}
	objects, err := r.objectsOf(stored)
	for _, listed := range objects {
		entries.Insert(object.UnstructuredToObjMetadata(listed).String())
	}
	return entries, err
}

// trackAfterFailure adds to the leftovers the objects that Helm would forget if the release ended as it is now: those
// that only the deployed revision has, beside a newer one that failed, and those that a remediation has spared.
func (r *reconciliation) trackAfterFailure(ctx context.Context) error {
	last := r.store.last()
	deployed := r.store.current()
	entries := slices.Concat(r.leftovers, r.sparedEntries)
	if deployed != last {
		ids, _, err := r.deletable(ctx, deployed, stepUpgrade)
		newest, newestErr := r.entriesOf(last)
		if err := errors.Join(err, newestErr); err != nil {
			return err
		}
		entries = append(entries, slices.DeleteFunc(ids, newest.Has)...)
	} else if last != nil && last.is(common.StatusDeployed) {
		restored, err := r.entriesOf(last)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, restored.Has)
	}
	r.leftovers = slices.Compact(slices.Sorted(slices.Values(entries)))
	return nil
}

// reportLeftovers is for a HelmRelease that goes before they are decided.
func (r *reconciliation) reportLeftovers() {
	var entries []kustomizev1.ResourceRef
	for _, id := range r.leftovers {
		entries = append(entries, kustomizev1.ResourceRef{ID: id})
	}
	if len(entries) > 0 {
		message := "The HelmRelease is deleted, and these leftovers stay with no owner: " + strings.Join(kubeobj.InventoryNames(entries), ", ")
		r.recordEvent(&helmv2.Snapshot{}, api.LeftInPlaceReason, r.redactor.Redact(message), true)
	}
}

// mustLeave reports whether the gate has told the run to leave a dropped object in place.
func (r *reconciliation) mustLeave(dropped *unstructured.Unstructured) bool {
	id := object.UnstructuredToObjMetadata(dropped).String()
	return slices.Contains(r.clearance.Leftovers, id) && !slices.Contains(r.clearance.Delete, id)
}

// sweep deletes the leftovers that are due, and forgets those that have gone, have another owner, or are
// part of the deployed revision again. That revision is nil after an uninstall.
func (r *reconciliation) sweep(ctx context.Context, deployed *revision) error {
	if len(r.leftovers) == 0 {
		return nil
	}
	inUse, err := r.entriesOf(deployed)
	if err != nil {
		return err
	}
	others := &otherOwners{run: r}
	var remaining []string
	var failures []error
	for _, entry := range slices.DeleteFunc(slices.Clone(r.leftovers), inUse.Has) {
		stays, err := r.sweepOne(ctx, entry, others)
		if stays || err != nil {
			remaining = append(remaining, entry)
		}
		failures = append(failures, err)
	}
	r.leftovers = remaining
	if err := errors.Join(failures...); err != nil {
		return stages.Fail(meta.PruneFailedReason, errors.New(r.redact(err.Error())))
	}
	return nil
}

func (r *reconciliation) sweepOne(ctx context.Context, entry string, others *otherOwners) (stays bool, _ error) {
	id, err := object.ParseObjMetadata(entry)
	if err != nil {
		return false, nil //nolint:nilerr // someone has edited the status
	}
	live, err := r.cluster.read(ctx, id)
	if apierrors.IsNotFound(err) || apimeta.IsNoMatchError(err) {
		return false, nil
	}
	if err != nil {
		return true, fmt.Errorf("reading %s: %w", kubeobj.NameOfID(id), err)
	}
	// The labels say whose the object is, since the release may have had another name when it dropped the object.
	owner, _ := kubeobj.HelmReleaseOf(live)
	others.own = releaseOf(live)
	isDesired := r.desired != nil && others.own == helmspec.Identity{Name: r.desired.Name, Namespace: r.desired.Namespace}
	if owner != client.ObjectKeyFromObject(r.object) && !isDesired {
		return false, nil
	}
	others.own.StorageNamespace = r.object.GetStorageNamespace()
	deleter := &deleter{ctx: ctx, run: r, others: others}
	err = deleter.deleteDropped(live)
	return deleter.left, err
}
