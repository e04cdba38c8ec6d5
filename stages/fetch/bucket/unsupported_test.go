package bucket_test

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestACloudsIdentityNeedsACluster(t *testing.T) {
	for field, spec := range map[string]sourcev1.BucketSpec{
		"spec.provider gcp":   {Provider: "gcp"},
		"spec.provider azure": {Provider: "azure", Endpoint: "https://127.0.0.1:1"},
	} {
		t.Run(field, func(t *testing.T) {
			fetchtest.New().Refused(t, sourcespec.Source{Bucket: &sourcespec.Bucket{Spec: spec}}, "Unsupported", field)
		})
	}
}
