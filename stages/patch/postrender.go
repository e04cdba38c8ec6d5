package patch

import (
	"context"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
)

// PostRenderers runs a HelmRelease's spec.postRenderers. They see objects as
// the templates wrote them, most often with no namespace.
type PostRenderers struct{}

// Run implements [stages.Stage].
func (PostRenderers) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	trace, err := kustomize.Run(ctx, job, stages.Patch, (*kustomize.Render).PostRender)
	return kustomize.Summary(trace), err
}
