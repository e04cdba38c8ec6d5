// Package patch is the stage that runs the root kustomization's patches, or a HelmRelease's
// post-renderers. Start at [Stage] or [PostRenderers].
package patch

import (
	"context"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
)

// Stage runs the root's patchesStrategicMerge, its patches, then spec.patches.
// They see objects before the root's namespace, prefix and labels.
type Stage struct{ Decrypt stages.Decrypter }

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	open, err := s.Decrypt.For(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	trace, err := kustomize.Run(ctx, job, stages.Patch, kustomize.Decrypting(open, (*kustomize.Render).Patch))
	return kustomize.Summary(trace), err
}
