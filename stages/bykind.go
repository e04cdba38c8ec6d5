package stages

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

// ByKind runs one stage for a HelmRelease, and another for every other kind.
type ByKind struct{ Kustomization, HelmRelease Stage }

// Run implements [Stage].
func (s ByKind) Run(ctx context.Context, job *Job) (Result, error) {
	if job.Kind == helmv2.HelmReleaseKind {
		return s.HelmRelease.Run(ctx, job)
	}
	return s.Kustomization.Run(ctx, job)
}
