// Package git fetches a GitRepository or a remote base over HTTP or SSH, with no checkout on disk. A fetch lists
// the server's references (remote.go), picks a commit (ref.go), downloads what its mirror lacks (mirror.go), and
// lists the commit's files (checkout.go). A source's fetch also records the new commits (history.go). Start at [Client.Fetch].
package git

import (
	"context"
	"errors"
	"net/http"

	fluxgit "github.com/fluxcd/pkg/git"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// Client keeps mirrors between fetches. The zero value is ready for use.
type Client struct {
	mirrors mirrorPool
}

// Fetch stores the tree of the commit that a GitRepository names.
func (c *Client) Fetch(ctx context.Context, s *session.Session, source sourcespec.Git) (snapshot.Snapshot, error) {
	s.Namespace = source.Namespace
	f := &fetcher{Session: s, mirrors: &c.mirrors}
	return f.fetchRepository(ctx, source)
}

// fetcher is one fetch of a repository and its submodules.
type fetcher struct {
	*session.Session
	mirrors *mirrorPool
}

func (f *fetcher) fetchRepository(ctx context.Context, source sourcespec.Git) (snapshot.Snapshot, error) {
	spec := source.Spec
	if len(source.Includes) != len(spec.Include) {
		return snapshot.Snapshot{}, failure.Newf(failure.UnsupportedReason, "spec.include was not resolved before the fetch")
	}
	access, err := f.endpointOf(ctx, spec)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	var keys session.Secret
	if spec.Verification != nil {
		keys, err = f.TrustedKeys(ctx, spec.Verification.SecretRef.Name)
		if err != nil {
			return snapshot.Snapshot{}, err
		}
	}
	tree, err := f.fetchCommit(ctx, access, keys, source)
	return tree, classify(access, err)
}

func (f *fetcher) fetchCommit(ctx context.Context, access endpoint, keys session.Secret, source sourcespec.Git) (snapshot.Snapshot, error) {
	spec := source.Spec
	network := f.WithSpecTimeout(ctx, spec.Timeout)
	// Even a pinned commit asks the server, so that revoked credentials stop working.
	remote, err := f.dial(network, access)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	target, err := remote.resolve(network, spec.Reference)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	// The tag is in the cache key because it can be recreated, without its signature, on the same commit.
	settings := []any{source, target.tag}
	tree, err := f.Cached(ctx, remote.scope, target.revision(), settings, func() (snapshot.Listing, error) {
		listed := snapshot.Listing{Filtered: true, Ignore: spec.Ignore}
		commit, err := remote.commit(network, target)
		if err != nil {
			return listed, err
		}
		listed.Details.Subject = (&fluxgit.Commit{Message: commit.Message}).ShortMessage()
		if spec.Verification != nil {
			listed.Details.Verification, err = verifySignatures(remote.mirror, target, commit, spec.Verification, keys)
			if err != nil {
				return listed, err
			}
		}
		files := &checkout{fetcher: f, recurse: spec.RecurseSubmodules, sparse: spec.SparseCheckout}
		listed.Entries, err = files.list(network, remote, commit)
		if err != nil {
			return listed, err
		}
		listed.Entries, err = f.Include(ctx, listed.Entries, source.Includes)
		return listed, err
	})
	if err == nil {
		tree.Details.Commits, err = f.recordCommits(ctx, remote, target, keys)
	}
	return tree, err
}

func classify(access endpoint, err error) error {
	status := 0
	switch {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		status = http.StatusUnauthorized
	case errors.Is(err, transport.ErrRepositoryNotFound):
		status = http.StatusNotFound
	case errors.Is(err, transport.ErrEmptyRemoteRepository):
		err = stages.Fail(failure.EmptyRepositoryReason, err)
	}
	return failure.Classify(session.PublicURL(access.url), sourcev1.GitOperationFailedReason, status, err)
}

func operationFailure(format string, args ...any) error {
	return failure.Newf(sourcev1.GitOperationFailedReason, format, args...)
}
