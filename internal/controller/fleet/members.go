package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

// memberManager owns the spec of a member, so that what a person adds, such as suspend, stays.
const memberManager = "sluice-fleet"

// concurrentWrites bounds the members that one Fleet writes at a time.
const concurrentWrites = 8

// Of reads a member's Fleet from the cache. It must not be changed.
func Of(ctx context.Context, env *controller.Env, member *api.Kustomization) (*fleetv1.Fleet, error) {
	f := &fleetv1.Fleet{}
	return f, env.Client.Get(ctx, client.ObjectKey{Namespace: member.Namespace, Name: member.Spec.Member.Fleet}, f, client.UnsafeDisableDeepCopy)
}

// Members reads a Fleet's members from the cache, by cluster. They must not be changed.
func Members(ctx context.Context, env *controller.Env, name client.ObjectKey) (map[string]*api.Kustomization, error) {
	var list api.KustomizationList
	err := env.Client.List(ctx, &list, client.MatchingFields{byFleet: name.String()}, client.UnsafeDisableDeepCopy)
	members := make(map[string]*api.Kustomization, len(list.Items))
	for i, member := range list.Items {
		members[member.Spec.Member.Cluster] = &list.Items[i]
	}
	return members, err
}

func isMemberOf(k *api.Kustomization, f *fleetv1.Fleet) bool {
	return slices.Contains(fleetOf(k), client.ObjectKeyFromObject(f))
}

func (c *Controller) writeMembers(ctx context.Context, f *fleetv1.Fleet, members []*api.Kustomization) error {
	errs := make([]error, len(members))
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	for i, member := range members {
		writes.Go(func() error {
			errs[i] = c.writeMember(ctx, f, member)
			return nil
		})
	}
	_ = writes.Wait() // errs has every failure
	return errors.Join(errs...)
}

func (c *Controller) writeMember(ctx context.Context, f *fleetv1.Fleet, member *api.Kustomization) error {
	c.copyShardLabels(f, member)
	err := c.env.Apply(ctx, member, memberManager)
	if err != nil && !apierrors.IsConflict(err) {
		c.env.Options.Events.Eventf(f, corev1.EventTypeWarning, meta.ReconciliationFailedReason, "cannot write the Kustomization %s: %v", member.Name, err)
	}
	return err
}

func (c *Controller) removeMember(ctx context.Context, f *fleetv1.Fleet, removal rollout.Removal) error {
	member := removal.Member
	leaving := member.DeepCopy()
	if member.Spec.DeletionPolicy != removal.DeletionPolicy {
		leaving.Spec.DeletionPolicy = removal.DeletionPolicy
		if err := c.env.Client.Patch(ctx, leaving, client.MergeFromWithOptions(member, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
	}
	if controller.IsDeleted(member) {
		return nil
	}
	err := c.env.Client.Delete(ctx, leaving, client.Preconditions{UID: &member.UID, ResourceVersion: &leaving.ResourceVersion})
	if err == nil {
		c.env.Options.Events.Eventf(f, corev1.EventTypeNormal, string(fleetv1.Leaving),
			"the cluster %s leaves, with the deletion policy %s", member.Spec.Member.Cluster, removal.DeletionPolicy)
	}
	return err
}

// copyShardLabels gives a member the labels that put its Fleet in this process's scope.
func (c *Controller) copyShardLabels(f *fleetv1.Fleet, member *api.Kustomization) {
	for _, key := range c.env.Options.Scope.LabelKeys() {
		if value, found := f.Labels[key]; found {
			metav1.SetMetaDataLabel(&member.ObjectMeta, key, value)
		} else if _, inTemplate := f.Spec.Template.Metadata.Labels[key]; !inTemplate {
			delete(member.Labels, key)
		}
	}
}

// adoptMembers relabels the members of a Fleet that has come from another shard, without waiting for their turn.
func (c *Controller) adoptMembers(ctx context.Context, f *fleetv1.Fleet, members map[string]*api.Kustomization) error {
	var errs []error
	for _, member := range members {
		if c.env.Options.Scope.Selects(member) {
			continue
		}
		moved := member.DeepCopy()
		c.copyShardLabels(f, moved)
		if !maps.Equal(moved.Labels, member.Labels) {
			errs = append(errs, client.IgnoreNotFound(c.env.Client.Patch(ctx, moved, client.MergeFrom(member))))
		}
	}
	return errors.Join(errs...)
}
