package helm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/version"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"
	ociremote "github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/registry"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// oldChartLayer is what Helm pushed before 3.7.
const oldChartLayer = "application/tar+gzip"

// findInRegistry pins a chart in a HelmRepository of type oci to its manifest's digest.
func (f *fetcher) findInRegistry(ctx context.Context, spec sourcev1.HelmRepositorySpec, chart, versions string) (chartVersion, error) {
	address := strings.TrimRight(spec.URL, "/") + "/" + chart
	from, err := f.chartRegistry(ctx, spec, address)
	if err != nil {
		return chartVersion{}, err
	}
	classify := func(err error) error {
		return failure.Classify(address, sourcespec.ChartPullReason, registry.StatusOf(err), err)
	}
	chosen, artifact, err := resolveChart(from, versions)
	if err != nil {
		return chartVersion{}, classify(err)
	}
	return chartVersion{
		version: chosen, identity: artifact.DigestStr(), scope: f.Scope(address),
		download: func() ([]byte, error) {
			packed, err := f.pullPackage(from, artifact)
			return packed, classify(err)
		},
		verify: func(trust cosign.Trust) (string, error) {
			signer, err := cosign.Verify(artifact, trust, from.Options...)
			if errors.Is(err, cosign.ErrUnverified) {
				err = failure.Newf(sourcespec.ChartVerificationReason, "version %s: %w", chosen, err)
			}
			return signer, classify(err)
		},
	}, nil
}

func (f *fetcher) chartRegistry(ctx context.Context, spec sourcev1.HelmRepositorySpec, address string) (registry.Client, error) {
	repository, err := parseChartRepository(address, spec.Insecure)
	if err != nil {
		return registry.Client{}, err
	}
	named, route, err := f.repositoryAccess(ctx, spec)
	if err != nil {
		return registry.Client{}, err
	}
	network := f.WithSpecTimeout(ctx, spec.Timeout)
	login, err := f.registryLogin(network, spec.Provider, repository, named, route)
	if err != nil {
		return registry.Client{}, err
	}
	var transport http.RoundTripper = f.Transport(route)
	if !spec.Insecure {
		transport = httpsOnly{transport, repository.RegistryStr()}
	}
	return registry.Connect(network, repository, login, transport)
}

// registryLogin lets a Secret outrank the provider, as in Flux.
func (f *fetcher) registryLogin(ctx context.Context, provider string, repository name.Repository, named session.Secret, route session.Route) (authn.Authenticator, error) {
	switch {
	case named.Text("username") != "":
		return authn.FromConfig(authn.AuthConfig{Username: named.Text("username"), Password: named.Text("password")}), nil
	case named.IsSet() || registry.IsGeneric(provider):
		return registry.BestLogin(ctx, f.Session, repository, registry.ByHost, named)
	}
	identity, err := f.OwnIdentity(provider, route)
	if err != nil {
		return nil, err
	}
	return registry.CloudLogin(ctx, f.Session, provider, identity, repository)
}

// parseChartRepository takes the first part for the host, as Helm does. The library
// would look for oci://harbor/charts on Docker Hub, and send the login there.
func parseChartRepository(address string, insecure bool) (name.Repository, error) {
	if _, err := registry.ParseRepository(address, insecure); err != nil {
		return name.Repository{}, err
	}
	host, path, _ := strings.Cut(strings.TrimPrefix(address, sourcev1.OCIRepositoryPrefix), "/")
	server, err := name.NewRegistry(host, registry.NameOptions(insecure)...)
	return server.Repo(path), err
}

// httpsOnly stops the library from falling back to HTTP for a registry at a private address. Helm never does that.
type httpsOnly struct {
	http.RoundTripper
	host string
}

func (t httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "http" && request.URL.Host == t.host {
		return nil, errors.New("HTTP needs spec.insecure on the HelmRepository")
	}
	return t.RoundTripper.RoundTrip(request)
}

// resolveChart lists tags only for a range, since some registries restrict who may list them.
func resolveChart(r registry.Client, versions string) (chosen string, artifact name.Digest, err error) {
	pin := func(version string) (name.Digest, error) {
		artifact, _, err := r.Resolve(sourcev1.OCIRepositoryRef{Tag: strings.ReplaceAll(version, "+", "_")}, true)
		return artifact, err
	}
	if _, notExact := version.ParseVersion(versions); notExact == nil {
		artifact, err = pin(versions)
		if registry.StatusOf(err) == http.StatusNotFound {
			if existing, listErr := chartVersions(r); listErr == nil {
				err = failure.Newf(sourcespec.ChartPullReason, "it has no version %q%s", versions, nearest(existing, versions))
			}
		}
		return versions, artifact, err
	}
	existing, err := chartVersions(r)
	if err != nil {
		return "", artifact, err
	}
	entries := make([]indexEntry, len(existing))
	for i, tagged := range existing {
		entries[i].Version = tagged.Original()
	}
	best, err := chooseVersion(entries, versions)
	if err != nil {
		return "", artifact, failure.Newf(sourcespec.ChartPullReason, "it %w", err)
	}
	artifact, err = pin(best.Version)
	return best.Version, artifact, err
}

// chartVersions returns the tags that Helm accepts as versions. Helm does not accept a leading "v".
func chartVersions(r registry.Client) (versions []*semver.Version, err error) {
	tags, err := ociremote.List(r.Repository, r.Options...)
	if err != nil {
		return nil, fmt.Errorf("listing tags: %w", err)
	}
	for _, tag := range tags {
		if parsed, err := semver.StrictNewVersion(strings.ReplaceAll(tag, "_", "+")); err == nil {
			versions = append(versions, parsed)
		}
	}
	return versions, nil
}

func (f *fetcher) pullPackage(from registry.Client, artifact name.Digest) ([]byte, error) {
	manifest, err := from.Manifest(artifact)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ociv1.Descriptor) bool {
		return layer.MediaType == registry.ChartLayer || layer.MediaType == oldChartLayer
	})
	if i < 0 {
		return nil, failure.Newf(sourcespec.ChartPullReason, "the artifact is no chart: it has no layer of type %s", registry.ChartLayer)
	}
	if manifest.Layers[i].Size > limits.MaxFileSize {
		return nil, limits.Exceeded("the package", limits.MaxFileSize)
	}
	packed, err := registry.DownloadLayer(f.Session, from, manifest.Layers[i])
	if err != nil {
		return nil, err
	}
	return limits.ReadFile(packed, 0, "the package")
}
