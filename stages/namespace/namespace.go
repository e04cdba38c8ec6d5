// Package namespace is the stage that gives objects their final names.
package namespace

import (
	"context"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
)

// Stage sets the namespace, runs the root's other transformers, ends the
// kustomize build, and last runs the patches marked "after: namespace".
type Stage struct{}

// Run implements [stages.Stage].
func (Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	trace, err := kustomize.Run(ctx, job, stages.Namespace, (*kustomize.Render).Finish)
	return kustomize.Summary(trace), err
}
