package git_test

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
)

func TestUnsupportedFieldsAreRefusedByName(t *testing.T) {
	for field, spec := range map[string]sourcev1.GitRepositorySpec{
		"spec.include":  {Include: []sourcev1.GitRepositoryInclude{{}}},
		"spec.provider": {Provider: "azure", URL: "https://127.0.0.1:1/repo"},
	} {
		t.Run(field, func(t *testing.T) {
			fetchtest.New().Refused(t, sourcespec.Source{Git: &sourcespec.Git{Spec: spec}}, "Unsupported", field)
		})
	}
}
