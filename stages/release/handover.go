package release

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// handedOverReason is Sluice's own. helm-controller uninstalls a release whoever else asks for it.
const handedOverReason = "ReleaseHandedOver"

// handOver leaves a release to another HelmRelease that asks for it, and reports whether there is one.
// The other adopts the release in its own run, before or after this one.
func (r *reconciliation) handOver(ctx context.Context, records *store) (bool, error) {
	last := records.last()
	successor, err := r.successor(ctx, helmspec.Identity{Name: records.name, Namespace: last.Namespace, StorageNamespace: records.namespace})
	if successor == nil {
		return false, err
	}
	snapshot := updateSnapshot(&helmv2.Snapshot{}, last)
	message := fmt.Sprintf("Helm %s is handed over to the HelmRelease %s", describeRelease(snapshot), client.ObjectKeyFromObject(successor))
	if !slices.Contains(r.notes, message) { // a release can be both the status's and an orphan
		r.notes = append(r.notes, message)
		r.recordEvent(snapshot, handedOverReason, message, false)
	}
	return true, nil
}

// successor returns another HelmRelease that asks for the release and is not being deleted, or nil.
// It asks the API server, since a rename creates the successor only a moment earlier.
func (r *reconciliation) successor(ctx context.Context, release helmspec.Identity) (*api.HelmRelease, error) {
	var all api.HelmReleaseList
	if err := r.targets.Own().Client.List(ctx, &all); err != nil {
		return nil, fmt.Errorf("listing the HelmReleases: %w", err)
	}
	for i := range all.Items {
		other := &all.Items[i]
		stays := other.UID != r.object.UID && other.DeletionTimestamp.IsZero()
		if stays && helmspec.DesiredIdentity(other) == release && r.sharesCluster(ctx, other) {
			return other, nil
		}
	}
	return nil, nil
}

func (r *reconciliation) sharesCluster(ctx context.Context, other *api.HelmRelease) bool {
	if target.ClusterOf(other.Namespace, other.Spec.KubeConfig) == target.ClusterOf(r.object.Namespace, r.object.Spec.KubeConfig) {
		return true
	}
	cluster, err := r.targets.ForRelease(ctx, other.Namespace, &other.Spec.HelmReleaseSpec)
	return err == nil && r.targets.SameCluster(ctx, r.cluster.target, cluster)
}
