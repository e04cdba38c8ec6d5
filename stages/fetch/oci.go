package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	ociremote "github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// chartLayer is Helm's. A chart's tag has "_" for the "+" of its version.
const chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"

// registry is one tenant's way into one OCI repository.
type registry struct {
	repository name.Repository
	options    []ociremote.Option
}

func (f *fetcher) fetchOCI(ctx context.Context, spec sourcev1.OCIRepositorySpec) (snapshot, error) {
	if err := refuseOCI(spec); err != nil {
		return snapshot{}, err
	}
	from, err := f.registry(ctx, spec)
	if err != nil {
		return snapshot{}, err
	}
	var keys []cosign.Key
	if spec.Verify != nil {
		if keys, err = f.cosignKeys(ctx, spec.Verify.SecretRef.Name); err != nil {
			return snapshot{}, err
		}
	}
	tree, err := f.pull(ctx, from, spec, keys)
	return tree, blame(spec.URL, sourcev1.OCIPullFailedReason, statusOf(err), err)
}

// statusOf returns the status of the registry's response, if err is one.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func refuseOCI(spec sourcev1.OCIRepositorySpec) error {
	settings := []setting{{"spec.provider " + spec.Provider, !isGeneric(spec.Provider)}}
	if verify := spec.Verify; verify != nil {
		settings = append(settings, verifySettings(verify.Provider, verify.SecretRef, verify.MatchOIDCIdentity)...)
		settings = append(settings, setting{"spec.verify.trustedRootSecretRef", verify.TrustedRootSecretRef != nil})
	}
	return refuse(settings...)
}

func isGeneric(provider string) bool {
	return provider == "" || provider == sourcev1.GenericOCIProvider
}

// verifySettings are the ways to verify other than with cosign's keys.
func verifySettings(provider string, keys *meta.LocalObjectReference, identities []sourcev1.OIDCIdentityMatch) []setting {
	return []setting{
		{"spec.verify.provider " + provider, provider != "" && provider != "cosign"},
		{"keyless verification (spec.verify with no secretRef)", keys == nil},
		{"spec.verify.matchOIDCIdentity", len(identities) > 0},
	}
}

func nameOptions(insecure bool) []name.Option {
	if insecure {
		return []name.Option{name.Insecure}
	}
	return nil
}

func parseRepository(url string, insecure bool) (name.Repository, error) {
	address, isOCI := strings.CutPrefix(url, sourcev1.OCIRepositoryPrefix)
	repository, err := name.NewRepository(address, nameOptions(insecure)...)
	if err != nil || !isOCI || strings.Contains(address, "@") {
		return name.Repository{}, failf(sourcev1.URLInvalidReason, "spec.url must have the form oci://host/repository, with no tag or digest")
	}
	return repository, nil
}

func (f *fetcher) registry(ctx context.Context, spec sourcev1.OCIRepositorySpec) (registry, error) {
	repository, err := parseRepository(spec.URL, spec.Insecure)
	if err != nil {
		return registry{}, err
	}
	login, err := f.registryLogin(ctx, repository, spec)
	if err != nil {
		return registry{}, err
	}
	route, err := f.routeBy(ctx, "spec.certSecretRef", spec.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return registry{}, err
	}
	route.tls.InsecureSkipVerify = spec.Insecure && spec.CertSecretRef == nil // as in Flux
	return f.connect(ctx, repository, login, f.transport(route), spec.Timeout)
}

func (f *fetcher) connect(ctx context.Context, repository name.Repository, login authn.Authenticator, by http.RoundTripper, timeout *metav1.Duration) (registry, error) {
	// The puller shares one token among the requests of this fetch.
	network := ociremote.WithContext(f.network(ctx, timeout))
	puller, err := ociremote.NewPuller(network, ociremote.WithAuth(login), ociremote.WithTransport(&tagPages{RoundTripper: by, repository: repository}))
	return registry{repository, []ociremote.Option{network, ociremote.Reuse(puller)}}, err
}

func (f *fetcher) pull(ctx context.Context, from registry, spec sourcev1.OCIRepositorySpec, keys []cosign.Key) (snapshot, error) {
	selector := *cmp.Or(spec.LayerSelector, &sourcev1.OCILayerSelector{})
	artifact, revision, err := from.resolve(*cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{}), selector.MediaType == chartLayer)
	if err != nil {
		return snapshot{}, err
	}
	return f.cached(ctx, f.grant(spec.URL), revision, spec, func() (listing, error) {
		var verification sourcespec.Verification
		if spec.Verify != nil {
			err := cosign.Verify(artifact, keys, from.options...)
			if errors.Is(err, cosign.ErrUnverified) {
				err = failf(sourcev1.VerificationError, "%s: %w", revision, err)
			}
			if err != nil {
				return listing{}, err
			}
			verification = sourcespec.Verification{Verified: true, Message: "verified signature of revision " + revision}
		}
		listed, err := f.listArtifact(ctx, from, artifact, selector)
		listed.ignore, listed.details.Verification = spec.Ignore, verification
		return listed, err
	})
}

// resolve pins ref, so that what is verified is what is pulled. Even a digest
// asks the registry, so that revoked credentials stop working.
func (r registry) resolve(ref sourcev1.OCIRepositoryRef, isChart bool) (artifact name.Digest, revision string, err error) {
	var reference name.Reference = r.repository.Digest(ref.Digest)
	if ref.Digest == "" {
		tag := cmp.Or(ref.Tag, name.DefaultTag)
		if ref.SemVer != "" {
			if tag, err = r.highestTag(ref, isChart); err != nil {
				return artifact, "", err
			}
		}
		reference, revision = r.repository.Tag(tag), tag+"@"
	}
	if _, err := name.ParseReference(reference.Name()); err != nil {
		return artifact, "", failf(sourcev1.OCIPullFailedReason, "spec.ref: %q is no valid tag or digest", reference.Identifier())
	}
	descriptor, err := ociremote.Head(reference, r.options...)
	if statusOf(err) == http.StatusTooManyRequests {
		return artifact, "", err
	}
	if err != nil { // some registries answer only GET, and only its answer says why
		manifest, err := ociremote.Get(reference, r.options...)
		if err != nil {
			return artifact, "", err
		}
		descriptor = &manifest.Descriptor
	}
	pinned := cmp.Or(ref.Digest, descriptor.Digest.String())
	return r.repository.Digest(pinned), revision + pinned, nil
}

func (r registry) highestTag(ref sourcev1.OCIRepositoryRef, isChart bool) (string, error) {
	filter, err := regexp.Compile(ref.SemverFilter)
	if err != nil {
		return "", failf(sourcev1.ReadOperationFailedReason, "spec.ref.semverFilter: %w", err)
	}
	tags, err := ociremote.List(r.repository, r.options...)
	if err != nil {
		return "", fmt.Errorf("listing tags: %w", err)
	}
	tags = slices.DeleteFunc(tags, func(tag string) bool { return !filter.MatchString(tag) })
	for i := 0; isChart && i < len(tags); i++ {
		tags[i] = strings.ReplaceAll(tags[i], "_", "+")
	}
	highest, err := highestVersions(tags, ref.SemVer)
	if err != nil {
		return "", stages.Fail(sourcev1.ReadOperationFailedReason, err)
	}
	return strings.ReplaceAll(highest[0], "+", "_"), nil
}

func (f *fetcher) cosignKeys(ctx context.Context, name string) ([]cosign.Key, error) {
	trusted, err := f.trustedKeys(ctx, name)
	if err != nil {
		return nil, err
	}
	var keys []cosign.Key
	for _, file := range trusted.keys() {
		if strings.HasSuffix(file, ".pub") {
			key, err := cosign.ParseKey(trusted.data[file])
			if err != nil {
				return nil, trusted.invalid("%s: %w", file, err)
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, trusted.invalid("it has no key whose name ends in .pub")
	}
	return keys, nil
}
