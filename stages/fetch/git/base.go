package git

import (
	"context"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// FetchBase fetches a remote base of a kustomization. The name that it returns holds no credentials.
func (c *Client) FetchBase(ctx context.Context, s *session.Session, repository kustomize.Repository) (name string, artifact filetree.Artifact, err error) {
	f := &fetcher{Session: s, mirrors: &c.mirrors}
	access, err := f.baseEndpoint(repository.URL)
	if err != nil {
		return "", filetree.Artifact{}, err
	}
	tree, err := f.fetchBase(ctx, access, repository)
	if err != nil {
		return "", filetree.Artifact{}, classify(access, err)
	}
	name = session.PublicURL(access.url) + "?ref=" + repository.Ref
	if !repository.Submodules {
		name += "&submodules=false"
	}
	return name, filetree.Artifact{Revision: tree.Revision, Tree: tree.Digest}, nil
}

func (f *fetcher) baseEndpoint(address string) (access endpoint, err error) {
	access, ok := parseEndpoint(address)
	switch {
	case !ok:
		return access, operationFailure("the URL is not one of a Git server")
	case !access.overSSH():
		return access, f.setLogin(&access, session.Secret{})
	case !f.UserCredentials:
		return access, operationFailure("%s needs an SSH key, and a remote base can name none: use HTTPS, or include a GitRepository", session.PublicURL(access.url))
	}
	access.ssh, err = f.userSSHKeys()
	return access, err
}

// fetchBase applies no ignore rules, since kustomize knows of none.
func (f *fetcher) fetchBase(ctx context.Context, access endpoint, repository kustomize.Repository) (snapshot.Snapshot, error) {
	network := f.WithTimeout(ctx, repository.Timeout, "the URL's timeout")
	remote, err := f.dial(network, access)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	target, err := remote.resolveAny(repository.Ref)
	if err != nil {
		return snapshot.Snapshot{}, err
	}
	return f.Cached(ctx, remote.scope, target.revision(), repository.Submodules, func() (snapshot.Listing, error) {
		commit, err := remote.commit(network, target)
		if err != nil {
			return snapshot.Listing{}, err
		}
		files := &checkout{fetcher: f, recurse: repository.Submodules}
		entries, err := files.list(network, remote, commit)
		return snapshot.Listing{Entries: entries}, err
	})
}

// resolveAny reads a reference as git fetch does.
func (r *remote) resolveAny(ref string) (target, error) {
	if plumbing.IsHash(ref) {
		return r.resolveHash(plumbing.NewHash(ref)), nil
	}
	for _, prefix := range []string{"", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"} {
		if found, err := r.resolveName("reference", prefix, ref); err == nil {
			return found, nil
		}
	}
	return target{}, operationFailure("it has no branch or tag %q, and that is no full hash of a commit", ref)
}
