// Package oci fetches an OCIRepository: it pins the reference to a digest, verifies the signature, and unpacks
// one layer. Start at [Fetch].
package oci

import (
	"cmp"
	"context"
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/registry"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/internal/cosign"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Fetch stores the tree of the artifact that an OCIRepository names.
func Fetch(ctx context.Context, s *session.Session, source sourcespec.OCI) (snapshot.Snapshot, error) {
	s.Namespace = source.Namespace
	spec := source.Spec
	var trust cosign.Trust
	var err error
	if spec.Verify != nil {
		trust, err = registry.ReadTrust(s.WithSpecTimeout(ctx, spec.Timeout), s, *spec.Verify)
		if err != nil {
			return snapshot.Snapshot{}, err
		}
	}
	from, err := connect(ctx, s, spec)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	tree, err := pull(ctx, s, from, spec, trust)
	return tree, failure.Classify(spec.URL, sourcev1.OCIPullFailedReason, registry.StatusOf(err), err)
}

func connect(ctx context.Context, s *session.Session, spec sourcev1.OCIRepositorySpec) (registry.Client, error) {
	repository, err := registry.ParseRepository(spec.URL, spec.Insecure)
	if err != nil {
		return registry.Client{}, err
	}
	route, err := s.RouteByRef(ctx, "spec.certSecretRef", spec.CertSecretRef, spec.ProxySecretRef)
	if err != nil {
		return registry.Client{}, err
	}
	route.TLS.InsecureSkipVerify = spec.Insecure && spec.CertSecretRef == nil // as in Flux
	route.Insecure = spec.Insecure
	login, err := findLogin(ctx, s, repository, spec, route)
	if err != nil {
		return registry.Client{}, err
	}
	// Flux's spec.timeout does not bound the pull, so a large artifact must not fail by it.
	network, transport := s.WithIdleTimeout(ctx, spec.Timeout, s.Transport(route))
	return registry.Connect(network, repository, login, transport)
}

func pull(ctx context.Context, s *session.Session, from registry.Client, spec sourcev1.OCIRepositorySpec, trust cosign.Trust) (snapshot.Snapshot, error) {
	selector := *cmp.Or(spec.LayerSelector, &sourcev1.OCILayerSelector{})
	artifact, revision, err := from.Resolve(*cmp.Or(spec.Reference, &sourcev1.OCIRepositoryRef{}), selector.MediaType == registry.ChartLayer)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	return s.Cached(ctx, s.Scope(spec.URL), revision, spec, func() (snapshot.Listing, error) {
		var verification sourcespec.Verification
		if spec.Verify != nil {
			signer, err := cosign.Verify(artifact, trust, from.Options...)
			if errors.Is(err, cosign.ErrUnverified) {
				err = failure.Newf(sourcev1.VerificationError, "%s: %w", revision, err)
			}
			if err != nil {
				return snapshot.Listing{}, err
			}
			verification = sourcespec.Verification{Verified: true, Message: "verified signature of revision " + revision, Signer: signer}
		}
		listed, err := listArtifact(ctx, s, from, artifact, selector)
		listed.Ignore = spec.Ignore
		listed.Details.Verification = verification
		return listed, err
	})
}
