package stages

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

// ByKind runs the stage for the kind of a run's object. Kustomization is for every kind that has no stage of its own.
type ByKind struct{ Kustomization, HelmRelease, ResourceSet Stage }

// Run implements [Stage].
func (s ByKind) Run(ctx context.Context, job *Job) (Result, error) {
	switch {
	case job.Kind == helmv2.HelmReleaseKind:
		return s.HelmRelease.Run(ctx, job)
	case job.Kind == kubeobj.ResourceSetKind && s.ResourceSet != nil:
		return s.ResourceSet.Run(ctx, job)
	}
	return s.Kustomization.Run(ctx, job)
}
