package fetch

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

	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// oldChartLayer is what Helm pushed before 3.7.
const oldChartLayer = "application/tar+gzip"

// findInRegistry pins a chart in a HelmRepository of type oci to its manifest's digest.
func (f *fetcher) findInRegistry(ctx context.Context, spec sourcev1.HelmRepositorySpec, chart, versions string) (published, error) {
	address := strings.TrimRight(spec.URL, "/") + "/" + chart
	from, err := f.chartRegistry(ctx, spec, address)
	if err != nil {
		return published{}, err
	}
	blamed := func(err error) error { return blame(address, sourcespec.ChartPullReason, statusOf(err), err) }
	chosen, artifact, err := from.resolveChart(versions)
	if err != nil {
		return published{}, blamed(err)
	}
	return published{
		version: chosen, identity: artifact.DigestStr(), by: f.grant(address),
		download: func() ([]byte, error) {
			packed, err := f.pullPackage(from, artifact)
			return packed, blamed(err)
		},
		verify: func(keys []cosign.Key) error {
			err := cosign.Verify(artifact, keys, from.options...)
			if errors.Is(err, cosign.ErrUnverified) {
				err = failf(sourcespec.ChartVerificationReason, "version %s: %w", chosen, err)
			}
			return blamed(err)
		},
	}, nil
}

func (f *fetcher) chartRegistry(ctx context.Context, spec sourcev1.HelmRepositorySpec, address string) (registry, error) {
	// A Secret outranks the provider, as in Flux.
	if err := refuse(setting{"spec.provider " + spec.Provider, spec.SecretRef == nil && !isGeneric(spec.Provider)}); err != nil {
		return registry{}, err
	}
	repository, err := parseChartRepository(address, spec.Insecure)
	if err != nil {
		return registry{}, err
	}
	named, route, err := f.repositoryAccess(ctx, spec)
	if err != nil {
		return registry{}, err
	}
	login := authn.FromConfig(authn.AuthConfig{Username: named.text("username"), Password: named.text("password")})
	if named.text("username") == "" {
		if login, err = f.bestLogin(ctx, repository, byHost, named); err != nil {
			return registry{}, err
		}
	}
	var transport http.RoundTripper = f.transport(route)
	if !spec.Insecure {
		transport = httpsOnly{transport, repository.RegistryStr()}
	}
	return f.connect(ctx, repository, login, transport, spec.Timeout)
}

// parseChartRepository takes the first part for the host, as Helm does. The library
// would look for oci://harbor/charts on Docker Hub, and send the login there.
func parseChartRepository(address string, insecure bool) (name.Repository, error) {
	if _, err := parseRepository(address, insecure); err != nil {
		return name.Repository{}, err
	}
	host, path, _ := strings.Cut(strings.TrimPrefix(address, sourcev1.OCIRepositoryPrefix), "/")
	server, err := name.NewRegistry(host, nameOptions(insecure)...)
	return server.Repo(path), err
}

// httpsOnly keeps the library from trying HTTP as well on a registry at a private address, which Helm never does.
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

// resolveChart lists tags only for a range, since some registries let few do so.
func (r registry) resolveChart(versions string) (chosen string, artifact name.Digest, err error) {
	pin := func(version string) (name.Digest, error) {
		artifact, _, err := r.resolve(sourcev1.OCIRepositoryRef{Tag: strings.ReplaceAll(version, "+", "_")}, true)
		return artifact, err
	}
	if _, inexact := version.ParseVersion(versions); inexact == nil {
		if artifact, err = pin(versions); statusOf(err) == http.StatusNotFound {
			if existing, unlisted := r.chartVersions(); unlisted == nil {
				err = failf(sourcespec.ChartPullReason, "it has no version %q%s", versions, nearest(existing, versions))
			}
		}
		return versions, artifact, err
	}
	existing, err := r.chartVersions()
	if err != nil {
		return "", artifact, err
	}
	entries := make([]indexEntry, len(existing))
	for i, tagged := range existing {
		entries[i].Version = tagged.Original()
	}
	best, err := chooseVersion(entries, versions)
	if err != nil {
		return "", artifact, failf(sourcespec.ChartPullReason, "it %w", err)
	}
	artifact, err = pin(best.Version)
	return best.Version, artifact, err
}

// chartVersions returns the tags that Helm takes for versions, which those with a "v" are not.
func (r registry) chartVersions() (versions []*semver.Version, err error) {
	tags, err := ociremote.List(r.repository, r.options...)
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

func (f *fetcher) pullPackage(from registry, artifact name.Digest) ([]byte, error) {
	manifest, err := from.manifest(artifact)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(manifest.Layers, func(layer ociv1.Descriptor) bool {
		return layer.MediaType == chartLayer || layer.MediaType == oldChartLayer
	})
	if i < 0 {
		return nil, failf(sourcespec.ChartPullReason, "the artifact is no chart: it has no layer of type %s", chartLayer)
	}
	if manifest.Layers[i].Size > maxFileSize {
		return nil, overLimit("the package", maxFileSize)
	}
	packed, err := f.downloadLayer(from, manifest.Layers[i])
	if err != nil {
		return nil, err
	}
	return readWhole(packed, 0, "the package")
}
