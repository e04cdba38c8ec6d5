package fluxflags_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/fluxflags"
)

func TestGates(t *testing.T) {
	for list, test := range map[string]struct {
		differing, refusal string
		ignored            int
	}{
		"":                                      {},
		"StrictPostBuildSubstitutions=true":     {},
		"UseHelm3Defaults=true, OOMWatch=true,": {differing: "UseHelm3Defaults=true", ignored: 1},
		"ExternalArtifact=true,AllowDNSLookups=0": {ignored: 2},
		"StrictPostBuildSubstitutions=false,ObjectLevelWorkloadIdentity=true,DisableChartDigestTracking=true,DefaultToRetryOnFailure=true,AdditiveCELDependencyCheck=true": {
			differing: "AdditiveCELDependencyCheck=true,DefaultToRetryOnFailure=true,DisableChartDigestTracking=true,ObjectLevelWorkloadIdentity=true,StrictPostBuildSubstitutions=false",
		},
		"AllowDNSLookups=true":   {refusal: "AllowDNSLookups=true is refused: a chart's getHostByName"},
		"ExternalArtifact=false": {refusal: "ExternalArtifact=false is refused"},
		"OOMWatch":               {refusal: `OOMWatch must be true or false, not ""`},
		"UseHelm3Default=true":   {refusal: "did you mean UseHelm3Defaults?"},
	} {
		var gates fluxflags.Gates
		err := gates.Set(list)
		if test.refusal != "" {
			require.ErrorContains(t, err, test.refusal)
			continue
		}
		require.NoError(t, err, list)
		require.Equal(t, test.differing, gates.String())
		require.Len(t, gates.Ignored, test.ignored, list)
	}
}
