package controller

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// fleetManager owns the spec of a member, so what a person adds to one, such as suspend, stays.
const fleetManager = "sluice-fleet"

func (c *fleets) write(ctx context.Context, f *fleet.Fleet, member *api.Kustomization) error {
	c.shard(f, member)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(member)
	if err != nil {
		return err
	}
	delete(content, "status")
	err = c.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: content}), client.FieldOwner(fleetManager), client.ForceOwnership)
	if err != nil && !apierrors.IsConflict(err) {
		c.events.Eventf(f, corev1.EventTypeWarning, meta.ReconciliationFailedReason, "cannot write the Kustomization %s: %v", member.Name, err)
	}
	return err
}

func (c *fleets) dismiss(ctx context.Context, f *fleet.Fleet, dismissal rollout.Dismissal) error {
	member, leaving := dismissal.Member, dismissal.Member.DeepCopy()
	if leaving.Spec.DeletionPolicy = dismissal.DeletionPolicy; leaving.Spec.DeletionPolicy != member.Spec.DeletionPolicy {
		if err := c.client.Patch(ctx, leaving, client.MergeFromWithOptions(member, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
	}
	if !member.DeletionTimestamp.IsZero() {
		return nil
	}
	err := c.client.Delete(ctx, leaving, client.Preconditions{UID: &member.UID, ResourceVersion: &leaving.ResourceVersion})
	if err == nil {
		c.events.Eventf(f, corev1.EventTypeNormal, string(fleet.Leaving), "the cluster %s leaves, with the deletion policy %s", member.Spec.Member.Cluster, dismissal.DeletionPolicy)
	}
	return err
}

// shard gives a member the labels that give its Fleet to this serve.
func (c *fleets) shard(f *fleet.Fleet, member *api.Kustomization) {
	for _, requirement := range c.scope.requirements() {
		key := requirement.Key()
		if value, found := f.Labels[key]; found {
			metav1.SetMetaDataLabel(&member.ObjectMeta, key, value)
		} else if _, meant := f.Spec.Template.Metadata.Labels[key]; !meant {
			delete(member.Labels, key)
		}
	}
}

// bringAlong moves the members of a Fleet that has come from another serve, without waiting for their turn.
func (c *fleets) bringAlong(ctx context.Context, f *fleet.Fleet, members map[string]*api.Kustomization) (err error) {
	for _, member := range members {
		if c.scope.selects(member) {
			continue
		}
		moved := member.DeepCopy()
		if c.shard(f, moved); !maps.Equal(moved.Labels, member.Labels) {
			err = errors.Join(err, client.IgnoreNotFound(c.client.Patch(ctx, moved, client.MergeFrom(member))))
		}
	}
	return err
}

// letGo ends the deletion of a Fleet. The cache may lack a new member, which would then apply for good.
// Its arrival there wakes the Fleet.
func (c *fleets) letGo(ctx context.Context, f *fleet.Fleet) error {
	var labelled api.KustomizationList
	err := c.live.List(ctx, &labelled, client.InNamespace(f.Namespace), client.MatchingLabels{rollout.FleetLabel: f.Name})
	if err != nil || slices.ContainsFunc(labelled.Items, func(k api.Kustomization) bool { return slices.Contains(fleetOf(&k), client.ObjectKeyFromObject(f)) }) {
		return err
	}
	return c.editFinalizers(ctx, f, controllerutil.RemoveFinalizer)
}
