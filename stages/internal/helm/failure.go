package helm

import (
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// Fail turns an error in the chart or its values into a failure that names the chart, with the reason
// that Flux would give.
func (r *Release) Fail(setting helmspec.Setting, err error) error {
	if _, known := errors.AsType[*stages.Failure](err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	reason := helmv2.InstallFailedReason
	if setting.Upgrade {
		reason = helmv2.UpgradeFailedReason
	}
	return stages.Fail(reason, fmt.Errorf("chart %s: %w", r, err))
}
