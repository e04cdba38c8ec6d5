package fetch

import (
	"context"
	"errors"
	"net/http"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

func (f *fetcher) fetchGit(ctx context.Context, source sourcespec.Git) (snapshot, error) {
	spec := source.Spec
	if err := refuse(
		setting{"spec.provider " + spec.Provider, spec.Provider != "" && spec.Provider != sourcev1.GitProviderGeneric},
		setting{"spec.serviceAccountName", spec.ServiceAccountName != ""},
	); err != nil {
		return snapshot{}, err
	}
	if len(source.Includes) != len(spec.Include) {
		return snapshot{}, failf(reasonUnsupported, "spec.include was not resolved before the fetch")
	}
	access, err := f.gitAccess(ctx, spec)
	if err != nil {
		return snapshot{}, err
	}
	var keys secret
	if spec.Verification != nil {
		if keys, err = f.trustedKeys(ctx, spec.Verification.SecretRef.Name); err != nil {
			return snapshot{}, err
		}
	}
	tree, err := f.fetchCommit(ctx, access, keys, source)
	return tree, blameGit(access, err)
}

func (f *fetcher) fetchCommit(ctx context.Context, access gitAccess, keys secret, source sourcespec.Git) (snapshot, error) {
	spec := source.Spec
	network := f.network(ctx, spec.Timeout)
	// Even a pinned commit asks the server, so that revoked credentials stop working.
	remote, err := f.dial(network, access)
	if err != nil {
		return snapshot{}, err
	}
	target, err := remote.resolve(network, spec.Reference)
	if err != nil {
		return snapshot{}, err
	}
	// A tag can be made anew, without its signature, on the same commit.
	settings := []any{source, target.tag}
	return f.cached(ctx, remote.grant, target.revision(), settings, func() (listing, error) {
		listed := listing{filtered: true, ignore: spec.Ignore}
		commit, err := remote.commit(network, target)
		if err != nil {
			return listed, err
		}
		if spec.Verification != nil {
			if listed.details.Verification, err = verifyGit(remote.mirror, target, commit, spec.Verification, keys); err != nil {
				return listed, err
			}
		}
		files := &checkout{fetcher: f, recurse: spec.RecurseSubmodules, sparse: spec.SparseCheckout}
		if listed.entries, err = files.list(network, remote, commit); err != nil {
			return listed, err
		}
		listed.entries, err = f.include(ctx, listed.entries, source.Includes)
		return listed, err
	})
}

func blameGit(access gitAccess, err error) error {
	status := 0
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		status = http.StatusUnauthorized
	case errors.Is(err, transport.ErrRepositoryNotFound):
		status = http.StatusNotFound
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		err = stages.Fail(reasonEmpty, err)
	}
	return blame(public(access.url), sourcev1.GitOperationFailedReason, status, err)
}

func gitFailure(format string, args ...any) error {
	return failf(sourcev1.GitOperationFailedReason, format, args...)
}
