package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// errLeftToRelease stops the delete of an object that a Helm release has taken over.
var errLeftToRelease = errors.New("a Helm release has the object")

// pruningClient refuses to delete what a Helm release has, going by the very version that ssa has read.
type pruningClient struct {
	client.Client
	run *synchronization
}

func (c pruningClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	if live, ok := object.(*unstructured.Unstructured); ok {
		if err := c.run.spareIfReleased(ctx, live); err != nil {
			return err
		}
	}
	return c.Client.Delete(ctx, object, options...)
}

// spareIfReleased is the last check before a delete. The gate knows nothing of a release that has taken the object
// over since, or whose HelmRelease is in the target cluster.
func (s *synchronization) spareIfReleased(ctx context.Context, live *unstructured.Unstructured) error {
	name, labelled := kubeobj.HelmReleaseOf(live)
	if !labelled {
		return nil
	}
	readers := []client.Reader{s.Targets.Own().Client}
	if !s.here {
		readers = append(readers, s.target.Client)
	}
	for _, reader := range readers {
		release := &api.HelmRelease{}
		switch err := reader.Get(ctx, name, release); {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apimeta.IsNoMatchError(err):
		case err != nil:
			return fmt.Errorf("reading the HelmRelease %s: %w", name, err)
		case mayHave(release, entryOf(live).ID):
			return cmp.Or(s.disown(ctx, live, name.String()), errLeftToRelease)
		}
	}
	return nil
}

// mayHave trusts the owner labels if a release has no inventory, as during its install or under an older helm-controller.
func mayHave(release *api.HelmRelease, id string) bool {
	inventory := release.Status.Inventory
	listed := inventory == nil || slices.ContainsFunc(inventory.Entries, func(entry helmv2.ResourceRef) bool { return entry.ID == id })
	return listed && release.DeletionTimestamp.IsZero()
}

// leaveToRelease disowns an object that the gate found in a release. Live becomes what the API server then has.
func (s *synchronization) leaveToRelease(ctx context.Context, live *unstructured.Unstructured, release string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := s.client.Writer.Get(ctx, client.ObjectKeyFromObject(live), live); err != nil || !s.owns(live) {
			return err
		}
		return s.disown(ctx, live, release)
	})
}

// disown removes the owner labels, on condition that the object has not changed. A release does the same, so of two
// owners that drop an object at once, one finds itself alone and deletes the object.
func (s *synchronization) disown(ctx context.Context, live *unstructured.Unstructured, release string) error {
	before := live.DeepCopy()
	unstructured.RemoveNestedField(live.Object, "metadata", "labels", kustomizev1.GroupVersion.Group+"/name")
	unstructured.RemoveNestedField(live.Object, "metadata", "labels", kustomizev1.GroupVersion.Group+"/namespace")
	err := s.client.Writer.Patch(ctx, live, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(fieldManager))
	if err == nil && holdmark.IsSet(live) {
		err = holdmark.Remove(ctx, s.client.Writer, live)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	s.notes = append(s.notes, kubeobj.NameOf(live)+" is left alone: the HelmRelease "+release+" manages it now")
	return nil
}
