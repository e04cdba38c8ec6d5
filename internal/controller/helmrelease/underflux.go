package helmrelease

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/opencontainers/go-digest"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/prune"
	"github.com/sluice-gitops/sluice/internal/controller/source"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// No render of a release that is left to helm-controller can be read, so only a finished upgrade shows what it takes over.
// Its generation covers the spec. For the values and the chart, Sluice requests a reconcile, and waits for the answer.

// ProgressUnderFlux answers [prune.Snapshot.ReleaseProgress] for a release that is left to helm-controller.
func ProgressUnderFlux(ctx context.Context, env *controller.Env, release *api.HelmRelease) (prune.Progress, error) {
	if chartLags(ctx, env, release) {
		return prune.Applying, nil
	}
	request, err := reconcileRequestFor(ctx, env, release)
	isHandled := request == "" || release.Status.LastHandledReconcileAt == request
	ready := controller.Ready(release)
	isBusy := ready.ObservedGeneration != release.Generation || ready.Status == metav1.ConditionUnknown
	switch {
	case !isHandled, isBusy, ready.Reason == meta.DependencyNotReadyReason:
		return prune.Applying, err
	case ready.Status == metav1.ConditionTrue:
		return prune.Settled, err
	}
	return prune.Stuck, err
}

// RequestReconciles asks helm-controller to reconcile the releases that deletions wait for, which may be nil.
func RequestReconciles(ctx context.Context, env *controller.Env, deletions *api.Deletions) error {
	if deletions == nil {
		return nil
	}
	for _, name := range slices.DeleteFunc(slices.Clone(deletions.WaitsFor), func(name string) bool { return !prune.IsRelease(name) }) {
		release := &api.HelmRelease{}
		err := env.Client.Get(ctx, prune.ReleaseKey(name), release)
		if apierrors.IsNotFound(err) || release.Spec.Suspend || env.Options.Scope.ReconcilesRelease(release) {
			continue
		}
		var request string
		if err == nil {
			request, err = reconcileRequestFor(ctx, env, release)
		}
		if err == nil && request != "" {
			err = env.RequestReconcile(ctx, release, request)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// reconcileRequestFor names the present state of a release's inputs, so that all who wait for it make one request.
// It returns "" if no commit can change the release without changing its spec.
func reconcileRequestFor(ctx context.Context, env *controller.Env, release *api.HelmRelease) (string, error) {
	var versions []string
	for _, from := range release.Spec.ValuesFrom {
		values := controller.MetadataOf(from.Kind)
		if err := env.GetLive(ctx, client.ObjectKey{Namespace: release.Namespace, Name: from.Name}, values); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		versions = append(versions, values.GetResourceVersion())
	}
	if template := release.Spec.Chart; template == nil || template.Spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		view, err := source.Get(ctx, env, controller.ChartOf(release))
		if client.IgnoreNotFound(err) != nil {
			return "", err
		}
		if err == nil {
			versions = append(versions, sourcespec.VersionOf(view.GetArtifact()).Revision)
		}
	}
	if len(versions) == 0 {
		return "", nil
	}
	return "sluice: inputs " + digest.FromString(fmt.Sprintf("%q", versions)).Encoded()[:16], nil
}
