package lookup

import (
	"context"
	"strings"

	ssautil "github.com/fluxcd/pkg/ssa/utils"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Read does all with a chart and its values that a [Survey] does, and keeps nothing. A survey needs the cluster,
// so it runs in a process that cannot be ended. Run Read first, in a process that can.
func (s Stage) Read(ctx context.Context, job *stages.Job) (stages.Result, error) {
	release, err := helm.Load(ctx, job, s.Charts)
	if err != nil {
		return stages.Result{}, err
	}
	if prepared := prepare(release, helmspec.Setting{}); prepared != nil {
		for name, text := range prepared.CRDFiles() {
			stages.WorkOn(ctx, name)
			_, _ = ssautil.ReadObjects(strings.NewReader(text)) // the build stage reports a malformed file
		}
	}
	return stages.Result{}, nil
}
