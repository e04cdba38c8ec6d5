// Package build is the stage that loads a kustomization's objects, or templates a chart. Start at
// [Stage] or [Chart].
package build

import (
	"context"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
)

// Stage merges the Flux spec into the root kustomization, and loads its
// resources, generators and components. Each base runs in full, patches and all.
type Stage struct {
	Decrypt stages.Decrypter
	// Bases, if set, caches the bases that overlays share. A replay has no cache, since it must render
	// everything again.
	Bases *Bases
}

// Bases caches recently built bases. Its zero value is empty.
type Bases = kustomize.Bases

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	open, err := s.Decrypt.For(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	trace, err := kustomize.Run(ctx, job, stages.Build, kustomize.Decrypting(open, s.Bases.Sharing((*kustomize.Render).Load)))
	return kustomize.Summary(trace), err
}
