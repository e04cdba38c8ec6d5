package release

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/ssa"
	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// Delete is for an uninstall, a hook, and the cleanup after a failure.
func (c *helmClient) Delete(resources kube.ResourceList, policy metav1.DeletionPropagation) (*kube.Result, []error) {
	for _, info := range resources.Filter(isNotHook) {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			live, err := c.run.cluster.metadataOf(c.ctx, objectOf(info))
			if err != nil {
				return client.IgnoreNotFound(err)
			}
			return c.offerToOthers(info, live)
		})
		if err != nil {
			c.store.deleteErrors = []error{fmt.Errorf("%s: %w", kubeobj.NameOf(objectOf(info)), err)}
			return nil, c.store.deleteErrors
		}
	}
	resources = resources.Filter(c.mayDelete)
	if len(resources) == 0 {
		return &kube.Result{}, nil
	}
	result, errs := c.Client.Delete(resources, policy)
	if result != nil {
		for _, info := range result.Deleted.Filter(isNotHook) {
			c.run.recordAction(objectOf(info), ssa.DeletedAction)
		}
	}
	c.store.deleteErrors = errs
	return result, errs
}

// deleteDropped deletes the objects that a new revision lacks. Helm would do so whoever has taken them over since.
func (c *helmClient) deleteDropped(dropped kube.ResourceList) error {
	var failures []error
	for _, info := range dropped {
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.deleteIfOwn(info) }); err != nil {
			failures = append(failures, fmt.Errorf("failed to delete %s: %w", kubeobj.NameOf(objectOf(info)), err))
		}
	}
	return errors.Join(failures...)
}

func (c *helmClient) deleteIfOwn(info *resource.Info) error {
	live, err := c.run.cluster.metadataOf(c.ctx, objectOf(info))
	switch {
	case apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
		return nil
	case err != nil: // Helm goes on too
		c.run.skip(&c.run.applied.Unpruned, objectOf(info), "it cannot be read")
		return nil
	case isKept(live):
		return nil
	}
	if err := c.offerToOthers(info, live); err != nil || !c.mayDelete(info) {
		return err
	}
	judged := client.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}
	err = c.run.cluster.client.Delete(c.ctx, live, judged, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err == nil {
		c.run.recordAction(objectOf(info), ssa.DeletedAction)
	}
	return client.IgnoreNotFound(err)
}

// offerToOthers hands an object over if someone else manages it. Then [helmClient.mayDelete] is false for it.
func (c *helmClient) offerToOthers(info *resource.Info, live *metav1.PartialObjectMetadata) error {
	owner, err := c.others.handOver(c.ctx, object.UnstructuredToObjMetadata(objectOf(info)), live)
	if owner != "" && err == nil {
		c.run.skip(&c.handedOver, objectOf(info), owner+" manages it now")
	}
	return err
}

func (c *helmClient) mayDelete(info *resource.Info) bool {
	name := kubeobj.NameOf(objectOf(info))
	if slices.Contains(c.handedOver, name) {
		return false
	}
	why := c.run.installation.WhyProtected(objectOf(info))
	if c.run.spared[name] {
		why = "a remediation deletes it only if the failed revision created it"
	}
	if why != "" {
		c.run.skip(&c.run.applied.Unpruned, objectOf(info), why)
	}
	return why == ""
}
