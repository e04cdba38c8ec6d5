package validate

import (
	"errors"
	"fmt"

	"github.com/sluice-gitops/sluice/api"
)

// KustomizationSchema returns an error for a spec that the API server would not store, and that cannot
// be rendered. It is for a spec that was read from a file.
func KustomizationSchema(spec *api.KustomizationSpec) error {
	if spec.SourceRef.Kind == "" || spec.SourceRef.Name == "" {
		return errors.New("spec.sourceRef needs a kind and a name")
	}
	for i, patch := range spec.Patches {
		if patch.After != "" && patch.After != api.AfterNamespace {
			return fmt.Errorf("spec.patches[%d].after can only be %q, not %q", i, api.AfterNamespace, patch.After)
		}
	}
	return nil
}

// HelmReleaseSchema is [KustomizationSchema] for a HelmRelease.
func HelmReleaseSchema(spec *api.HelmReleaseSpec) error {
	if (spec.Chart == nil) == (spec.ChartRef == nil) {
		return errors.New("it needs either spec.chart or spec.chartRef")
	}
	return nil
}
