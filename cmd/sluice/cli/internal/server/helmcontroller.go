package server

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

// warnOfHelmController logs each running Deployment of Flux's helm-controller. That is not an error,
// because label selectors can divide the HelmReleases between helm-controller and Sluice.
func warnOfHelmController(ctx context.Context, cluster client.Reader, logger *zap.Logger) {
	var deployments appsv1.DeploymentList
	if err := cluster.List(ctx, &deployments); err != nil {
		logger.Warn("cannot tell whether helm-controller still runs", zap.Error(err))
	}
	for _, deployment := range deployments.Items {
		replicas := deployment.Spec.Replicas
		running := replicas == nil || *replicas > 0
		if running && isHelmController(&deployment) {
			logger.Warn("helm-controller still runs, and will fight over any HelmRelease that both select: scale it to 0, or leave --helm out",
				zap.Stringer("deployment", client.ObjectKeyFromObject(&deployment)))
		}
	}
}

func isHelmController(deployment *appsv1.Deployment) bool {
	hasImage := func(container corev1.Container) bool {
		return strings.HasPrefix(path.Base(container.Image), "helm-controller:")
	}
	return deployment.Name == "helm-controller" || slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, hasImage)
}
