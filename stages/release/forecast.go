package release

import (
	"cmp"
	"context"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/holdmark"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// prediction is what the apply stage will do.
type prediction struct {
	// step is stepInstall, stepUpgrade, or stepInSync if the deployed revision stays.
	step step
	// former is the release that is uninstalled first, or nil.
	former *store
}

// forecast lists what Helm would delete, for the gate to judge. A HelmRelease's inventory could not tell: it is
// absent before an adoption, and describes the wrong revision after a failed upgrade.
func (r *reconciliation) forecast(ctx context.Context, next prediction) (forecast helmspec.Forecast, err error) {
	var uninstalled []*store
	switch next.step {
	case stepUpgrade:
		forecast.Upgraded, forecast.OutOf, err = r.deletable(ctx, r.store.current(), stepUpgrade)
		if err == nil {
			forecast.Stranded, forecast.TakenOver, err = r.stranded(ctx)
		}
	case stepInstall:
		uninstalled, err = r.orphans(ctx)
	}
	if err != nil {
		return forecast, err
	}
	if next.former != nil {
		uninstalled = append(uninstalled, next.former)
	}
	if next.step != stepInSync {
		forecast.Hooks, err = r.liveDataHooks(ctx, cmp.Or(next.former, r.store).last())
		if err != nil {
			return forecast, err
		}
	}
	for _, records := range uninstalled {
		ids, size, err := r.deletable(ctx, records.last(), stepUninstall)
		if err != nil {
			return forecast, err
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(forecast.Uninstalled, id) })
		if len(ids) > 0 { // the former release may be among the orphans
			forecast.Uninstalled = append(forecast.Uninstalled, ids...)
			forecast.OutOf += size
		}
	}
	return forecast, nil
}

// deletable returns the objects of a revision that an upgrade or an uninstall may delete, and the number of all its objects.
//
// It reads only the guarded objects, and those of a revision that may never have created them. An uninstall takes
// the resource policy from the manifest, and an upgrade from the live object.
func (r *reconciliation) deletable(ctx context.Context, stored *revision, by step) (ids []string, size int, err error) {
	if stored.is(common.StatusUninstalled) {
		return nil, 0, nil
	}
	objects, err := r.objectsOf(stored)
	for _, listed := range objects {
		stays := isKept(listed)
		if isGuarded(listed) || !stored.succeeded() {
			switch live, err := r.cluster.metadataOf(ctx, listed); {
			case apierrors.IsNotFound(err), apimeta.IsNoMatchError(err):
				continue
			case err == nil && otherRelease(live, helmspec.Identity{Name: stored.Name, Namespace: stored.Namespace}) != "":
				stays = true
			case by == stepUpgrade:
				stays = err == nil && isKept(live) && !holdmark.IsSet(live)
			}
		}
		size++
		if !stays && r.installation.WhyProtected(listed) == "" {
			ids = append(ids, object.UnstructuredToObjMetadata(listed).String())
		}
	}
	return ids, size, err
}

// liveDataHooks returns those hooks of a revision, which may be nil, that hold data and are still in the cluster.
func (r *reconciliation) liveDataHooks(ctx context.Context, stored *revision) (ids []string, err error) {
	if stored == nil {
		return nil, nil
	}
	hooks := revision{Namespace: stored.Namespace}
	for _, hook := range stored.Hooks {
		if hook.Kind != "CustomResourceDefinition" { // Helm never deletes one
			hooks.Manifest += "\n---\n" + hook.Manifest
		}
	}
	objects, err := r.objectsOf(&hooks)
	for _, hook := range slices.DeleteFunc(objects, func(hook *unstructured.Unstructured) bool { return !isGuarded(hook) }) {
		_, readErr := r.cluster.metadataOf(ctx, hook)
		if !apierrors.IsNotFound(readErr) && !apimeta.IsNoMatchError(readErr) {
			ids = append(ids, object.UnstructuredToObjMetadata(hook).String())
		}
	}
	return ids, err
}

// keptByUninstall returns the part of the inventory that an uninstall would leave.
func (r *reconciliation) keptByUninstall() (ids []string, err error) {
	last := r.store.last()
	if last == nil {
		return nil, nil
	}
	objects, err := r.objectsOf(last)
	if err != nil {
		return nil, err
	}
	deleted := map[string]bool{}
	for _, listed := range objects {
		deleted[object.UnstructuredToObjMetadata(listed).String()] = !isKept(listed) && r.installation.WhyProtected(listed) == ""
	}
	for _, entry := range inventoryOf(r.status) {
		if !deleted[entry.ID] {
			ids = append(ids, entry.ID)
		}
	}
	return ids, nil
}

func isKept(object metav1.Object) bool {
	return object.GetAnnotations()[kube.ResourcePolicyAnno] == kube.KeepPolicy
}

// isGuarded reports whether creating an object again would not make up for its deletion.
func isGuarded(object *unstructured.Unstructured) bool {
	return kubeobj.IsGuarded(object.GroupVersionKind().GroupKind())
}
