package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/ssa"
	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
			return c.deleter.offerToOthers(objectOf(info), live)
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

func (c *helmClient) mayDelete(info *resource.Info) bool { return c.deleter.mayDelete(objectOf(info)) }

// deleter decides, for one action, which objects are the release's to delete.
type deleter struct {
	// ctx is the job's, since Helm's calls carry none.
	ctx    context.Context
	run    *reconciliation
	others *otherOwners
	// handedOver names the objects that the action has left to other owners.
	handedOver []string
	// left says that an object has stayed as a leftover.
	left bool
}

// deleteDropped deletes an object that the release no longer has. Helm would do so whoever has taken it over since.
func (d *deleter) deleteDropped(dropped *unstructured.Unstructured) error {
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return d.deleteIfOwn(dropped) }); err != nil {
		return fmt.Errorf("failed to delete %s: %w", kubeobj.NameOf(dropped), err)
	}
	return nil
}

func (d *deleter) deleteIfOwn(dropped *unstructured.Unstructured) error {
	live, err := d.run.cluster.metadataOf(d.ctx, dropped)
	switch {
	case apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
		return nil
	case err != nil: // Helm goes on too
		d.run.skip(&d.run.applied.Unpruned, dropped, "it cannot be read")
		return nil
	case isKept(live):
		return nil
	}
	if err := d.offerToOthers(dropped, live); err != nil || !d.mayDelete(dropped) {
		return err
	}
	judged := client.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}
	err = d.run.cluster.client.Delete(d.ctx, live, judged, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if err == nil {
		d.run.recordAction(dropped, ssa.DeletedAction)
	}
	return client.IgnoreNotFound(err)
}

// offerToOthers hands an object over if someone else manages it. Then [deleter.mayDelete] is false for it.
func (d *deleter) offerToOthers(dropped *unstructured.Unstructured, live *metav1.PartialObjectMetadata) error {
	owner, err := d.others.handOver(d.ctx, object.UnstructuredToObjMetadata(dropped), live)
	if owner != "" && err == nil {
		d.run.skip(&d.handedOver, dropped, owner+" manages it now")
	}
	return err
}

func (d *deleter) mayDelete(dropped *unstructured.Unstructured) bool {
	name := kubeobj.NameOf(dropped)
	if slices.Contains(d.handedOver, name) {
		return false
	}
	why := d.run.installation.WhyProtected(dropped)
	switch {
	case why != "":
	case d.run.spared[name]:
		why = "a remediation deletes it only if the failed revision created it"
	case d.run.mustLeave(dropped):
		why = "its deletion is still open"
		d.left = true
	}
	if why != "" {
		d.run.skip(&d.run.applied.Unpruned, dropped, why)
	}
	return why == ""
}
