package helm

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chartVersion is one version of a chart in a repository.
type chartVersion struct {
	version string
	// identity changes with the package: it is its digest, where the repository tells one.
	identity string
	scope    session.Scope
	download func() ([]byte, error)
	// verify is set for a chart in a registry.
	verify func(cosign.Trust) (signer string, err error)
}

func isRegistry(repository sourcespec.HelmRepository) bool {
	return repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI
}

// findChart returns the version that Flux would choose. Without a stored index, it asks for one.
func (f *fetcher) findChart(ctx context.Context, in sourcespec.HelmRepository, stored *filetree.Artifact, name, versions string) (chartVersion, error) {
	if isRegistry(in) {
		return f.findInRegistry(ctx, in.Spec, name, versions)
	}
	server, err := f.newChartServer(ctx, in.Spec)
	if err != nil {
		return chartVersion{}, err
	}
	listed, err := f.indexOf(ctx, server, stored)
	if err != nil {
		return chartVersion{}, err
	}
	chosen, err := listed.choose(name, versions)
	if err != nil {
		return chartVersion{}, failure.Newf(sourcespec.ChartReferenceReason, "%s %w", server, err)
	}
	return chartVersion{
		version: chosen.Version, identity: chosen.identity(), scope: server.scope,
		download: func() ([]byte, error) { return server.chart(ctx, chosen) },
	}, nil
}

// downloadChart caches each package in the store, so that a tenant downloads it once for all charts that need it.
func (f *fetcher) downloadChart(ctx context.Context, found chartVersion) (packed []byte, err error) {
	kept, err := f.Cached(ctx, found.scope, found.version, found.identity, func() (listed snapshot.Listing, err error) {
		packed, err = found.download()
		if err == nil {
			listed.Details.Archive, err = f.Payloads.Content.Put(ctx, packed)
		}
		return listed, err
	})
	if err != nil || !kept.Unchanged {
		return packed, err
	}
	return f.Payloads.Content.Get(ctx, kept.Details.Archive)
}

// repositoryAccess reads a HelmRepository's Secrets. Flux still takes TLS keys
// from spec.secretRef, where there is no spec.certSecretRef.
func (f *fetcher) repositoryAccess(ctx context.Context, spec sourcev1.HelmRepositorySpec) (login session.Secret, r session.Route, err error) {
	login, err = f.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
	if err != nil {
		return session.Secret{}, session.Route{}, err
	}
	username := login.Text("username")
	password := login.Text("password")
	f.RedactLogin(username, password)
	switch {
	case (username == "") != (password == ""):
		err = login.Invalid("it needs both username and password")
	case spec.CertSecretRef != nil:
		r, err = f.RouteByRef(ctx, "spec.certSecretRef", spec.CertSecretRef, nil)
	default:
		r, err = f.Route(ctx, login, nil)
	}
	return login, r, err
}
