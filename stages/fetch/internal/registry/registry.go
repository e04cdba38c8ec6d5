// Package registry is the OCI registry client that OCIRepositories and Helm charts share: logins, tags, layers
// and cosign keys. Start at [Connect].
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"
	ociremote "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/semverrange"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/kit/selector"
)

// ChartLayer is Helm's. A chart's tag has "_" for the "+" of its version.
const ChartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// Client reads one OCI repository with one tenant's login.
type Client struct {
	Repository name.Repository
	Options    []ociremote.Option
}

// StatusOf returns the status of the registry's response, if err is one.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// IsGeneric reports whether spec.provider asks for no cloud identity.
func IsGeneric(provider string) bool {
	return provider == "" || provider == sourcev1.GenericOCIProvider
}

// NameOptions returns the options for parsing a registry's address.
func NameOptions(insecure bool) []name.Option {
	if insecure {
		return []name.Option{name.Insecure}
	}
	return nil
}

// ParseRepository parses an oci:// URL that has no tag or digest.
func ParseRepository(url string, insecure bool) (name.Repository, error) {
	address, isOCI := strings.CutPrefix(url, sourcev1.OCIRepositoryPrefix)
	repository, err := name.NewRepository(address, NameOptions(insecure)...)
	if err != nil || !isOCI || strings.Contains(address, "@") {
		return name.Repository{}, failure.Newf(sourcev1.URLInvalidReason, "spec.url must have the form oci://host/repository, with no tag or digest")
	}
	return repository, nil
}

// Connect returns a client whose requests end with ctx.
func Connect(ctx context.Context, repository name.Repository, login authn.Authenticator, base http.RoundTripper) (Client, error) {
	// The puller shares one token among the requests of this fetch.
	network := ociremote.WithContext(ctx)
	paged := &tagListTransport{RoundTripper: referrersTransport{base}, repository: repository}
	puller, err := ociremote.NewPuller(network, ociremote.WithAuth(login), ociremote.WithTransport(paged))
	return Client{repository, []ociremote.Option{network, ociremote.Reuse(puller)}}, err
}

// Resolve pins ref to a digest, so that the artifact that is verified is the one that is pulled. It asks the
// registry even about a digest, so that revoked credentials stop working.
func (r Client) Resolve(ref sourcev1.OCIRepositoryRef, isChart bool) (artifact name.Digest, revision string, err error) {
	var reference name.Reference = r.Repository.Digest(ref.Digest)
	if ref.Digest == "" {
		tag := cmp.Or(ref.Tag, name.DefaultTag)
		if ref.SemVer != "" {
			tag, err = r.highestTag(ref, isChart)
			if err != nil {
				return artifact, "", err
			}
		}
		reference = r.Repository.Tag(tag)
		revision = tag + "@"
	}
	if _, err := name.ParseReference(reference.Name()); err != nil {
		return artifact, "", failure.Newf(sourcev1.OCIPullFailedReason, "spec.ref: %q is no valid tag or digest", reference.Identifier())
	}
	descriptor, err := ociremote.Head(reference, r.Options...)
	if StatusOf(err) == http.StatusTooManyRequests {
		return artifact, "", err
	}
	if err != nil { // some registries answer only GET, and only a GET response has an error message
		manifest, err := ociremote.Get(reference, r.Options...)
		if err != nil {
			return artifact, "", err
		}
		descriptor = &manifest.Descriptor
	}
	pinned := cmp.Or(ref.Digest, descriptor.Digest.String())
	return r.Repository.Digest(pinned), revision + pinned, nil
}

func (r Client) highestTag(ref sourcev1.OCIRepositoryRef, isChart bool) (string, error) {
	filter, err := regexp.Compile(ref.SemverFilter)
	err = cmp.Or(err, selector.CheckPattern(ref.SemverFilter))
	if err != nil {
		return "", failure.Newf(sourcev1.ReadOperationFailedReason, "spec.ref.semverFilter: %w", err)
	}
	tags, err := ociremote.List(r.Repository, r.Options...)
	if err != nil {
		return "", fmt.Errorf("listing tags: %w", err)
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool { return !filter.MatchString(tag) })
	if isChart {
		for i, tag := range tags {
			tags[i] = strings.ReplaceAll(tag, "_", "+")
		}
	}
	highest, err := semverrange.Highest(tags, ref.SemVer)
	if err != nil {
		return "", stages.Fail(sourcev1.ReadOperationFailedReason, err)
	}
	return strings.ReplaceAll(highest[0], "+", "_"), nil
}

// Manifest downloads an artifact's manifest.
func (r Client) Manifest(artifact name.Digest) (*ociv1.Manifest, error) {
	image, err := ociremote.Image(artifact, r.Options...)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, stages.Fail(sourcev1.OCILayerOperationFailedReason, err)
	}
	return manifest, nil
}

// DownloadLayer asks the repository itself, never the other URLs that a manifest may give for a layer.
func DownloadLayer(s *session.Session, from Client, descriptor ociv1.Descriptor) (io.Reader, error) {
	expected, err := digest.Parse(descriptor.Digest.String())
	if err != nil {
		return nil, stages.Fail(sourcev1.OCILayerOperationFailedReason, err)
	}
	layer, err := ociremote.Layer(from.Repository.Digest(expected.String()), from.Options...)
	if err != nil {
		return nil, err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return s.Download(blob, descriptor.Size, expected)
}
