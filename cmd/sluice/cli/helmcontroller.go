package cli

import (
	"context"
	"path"
	"slices"
	"strings"

	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// warnOfHelmController names each running copy of Flux's. It is no error, since
// label selectors can share the HelmReleases between the two.
func warnOfHelmController(ctx context.Context, cluster client.Reader, logger *zap.Logger) {
	var deployments appsv1.DeploymentList
	if err := cluster.List(ctx, &deployments); err != nil {
		logger.Warn("cannot tell whether helm-controller still runs", zap.Error(err))
	}
	for _, deployment := range deployments.Items {
		isFlux := deployment.Name == "helm-controller" || slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(container corev1.Container) bool {
			return strings.HasPrefix(path.Base(container.Image), "helm-controller:")
		})
		if replicas := deployment.Spec.Replicas; isFlux && (replicas == nil || *replicas > 0) {
			logger.Warn("helm-controller still runs, and will fight over any HelmRelease that both select: scale it to 0, or leave --helm out",
				zap.Stringer("deployment", client.ObjectKeyFromObject(&deployment)))
		}
	}
}
