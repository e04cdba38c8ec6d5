package fetch

import (
	"context"
	"io"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// published is one version of a chart in a repository.
type published struct {
	version string
	// identity changes with the package: it is its digest, where the repository tells one.
	identity string
	by       grant
	download func() ([]byte, error)
	// verify is set for a chart in a registry.
	verify func(keys []cosign.Key) error
}

func isRegistry(repository sourcespec.HelmRepository) bool {
	return repository.Spec.Type == sourcev1.HelmRepositoryTypeOCI
}

// findChart returns the version that Flux would choose. Without a stored index, it asks for one.
func (f *fetcher) findChart(ctx context.Context, in sourcespec.HelmRepository, stored *filetree.Artifact, name, versions string) (published, error) {
	if isRegistry(in) {
		return f.findInRegistry(ctx, in.Spec, name, versions)
	}
	server, err := f.chartServer(ctx, in.Spec)
	if err != nil {
		return published{}, err
	}
	listed, err := f.indexOf(ctx, server, stored)
	if err != nil {
		return published{}, err
	}
	chosen, err := listed.choose(name, versions)
	if err != nil {
		return published{}, failf(sourcespec.ChartReferenceReason, "%s %w", server, err)
	}
	return published{
		version: chosen.Version, identity: chosen.identity(), by: server.by,
		download: func() ([]byte, error) { return server.chart(ctx, chosen) },
	}, nil
}

// downloadChart keeps each package in the store, for all the charts of a tenant that need it.
func (f *fetcher) downloadChart(ctx context.Context, found published) (packed []byte, err error) {
	kept, err := f.cached(ctx, found.by, found.version, found.identity, func() (listed listing, err error) {
		if packed, err = found.download(); err == nil {
			listed.details.Archive, err = f.payloads.Content.Put(ctx, packed)
		}
		return listed, err
	})
	if err != nil || !kept.unchanged {
		return packed, err
	}
	return f.payloads.Content.Get(ctx, kept.details.Archive)
}

// repositoryAccess reads a HelmRepository's Secrets. Flux still takes TLS keys
// from spec.secretRef, where there is no spec.certSecretRef.
func (f *fetcher) repositoryAccess(ctx context.Context, spec sourcev1.HelmRepositorySpec) (login secret, r route, err error) {
	if login, err = f.credentials(ctx, "spec.secretRef", spec.SecretRef); err != nil {
		return secret{}, route{}, err
	}
	username, password := login.text("username"), login.text("password")
	f.hideLogin(username, password)
	switch {
	case (username == "") != (password == ""):
		err = login.invalid("it needs both username and password")
	case spec.CertSecretRef != nil:
		r, err = f.routeBy(ctx, "spec.certSecretRef", spec.CertSecretRef, nil)
	default:
		r, err = f.route(ctx, login, nil)
	}
	return login, r, err
}

// readWhole reads what is stored as one file, and refuses by its declared size first.
func readWhole(from io.Reader, declaredSize int64, what string) ([]byte, error) {
	if declaredSize > maxFileSize {
		return nil, overLimit(what, maxFileSize)
	}
	return io.ReadAll(limit(io.NopCloser(from), maxFileSize, what))
}
