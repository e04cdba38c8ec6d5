package fetchtest

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

// OCIRef is an OCIRepository's spec.ref.
type OCIRef = sourcev1.OCIRepositoryRef

// StartRegistry starts a registry that stops with the test.
func StartRegistry(t *testing.T, options registry.Options) *registry.Registry {
	server := registry.Start(options)
	t.Cleanup(server.Close)
	return server
}

// OCISource returns an OCIRepository for team/app in the registry.
func OCISource(server *registry.Registry, reference OCIRef) sourcespec.Source {
	spec := sourcev1.OCIRepositorySpec{URL: server.Repository("team/app"), Reference: &reference, Insecure: server.CA() == nil}
	return sourcespec.Source{OCI: &sourcespec.OCI{Namespace: "team", Spec: spec}}
}
