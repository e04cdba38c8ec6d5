package fetch

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// remotes fetches remote bases and files for one Kustomization. They have no
// Secret: like kustomize, they get only the credentials that their URL holds.
type remotes struct {
	stage *Stage
	job   *stages.Job
}

func (r remotes) begin() *fetcher {
	f := r.stage.begin(r.job.Payloads)
	f.namespace = r.job.Namespace
	return f
}

// Download implements [kustomize.Network].
func (r remotes) Download(ctx context.Context, entry string) (kustomize.Download, error) {
	address, err := url.Parse(entry)
	if err != nil || address.Host == "" {
		return kustomize.Download{}, failf(meta.BuildFailedReason, "the URL is invalid")
	}
	f := r.begin()
	defer f.end()
	file := kustomize.Download{Name: public(&url.URL{Scheme: address.Scheme, Host: address.Host, Path: path.Clean("/" + address.Path)})}
	response, err := f.get(f.deadline(ctx, defaultTimeout, "the time for a file"), address)
	if err != nil {
		return file, blame(file.Name, meta.BuildFailedReason, 0, err)
	}
	defer response.Body.Close()
	file.IsPage = strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
	if response.StatusCode >= http.StatusMultipleChoices {
		err = errors.New(response.Status)
	} else {
		file.Content, err = readWhole(response.Body, response.ContentLength, "the file")
	}
	return file, blame(file.Name, meta.BuildFailedReason, response.StatusCode, err)
}

// Clone implements [kustomize.Network].
func (r remotes) Clone(ctx context.Context, repository kustomize.Repository) (string, filetree.Artifact, error) {
	f := r.begin()
	defer f.end()
	access, err := f.baseAccess(repository.URL)
	if err != nil {
		return "", filetree.Artifact{}, f.mask(err)
	}
	tree, err := f.fetchBase(ctx, access, repository)
	if err != nil {
		return "", filetree.Artifact{}, f.mask(blameGit(access, err))
	}
	name := public(access.url) + "?ref=" + repository.Ref
	if !repository.Submodules {
		name += "&submodules=false"
	}
	return name, filetree.Artifact{Revision: tree.revision, Tree: tree.digest}, nil
}

func (f *fetcher) baseAccess(address string) (access gitAccess, err error) {
	access, ok := locate(address)
	switch {
	case !ok:
		return access, gitFailure("the URL is not one of a Git server")
	case !access.overSSH():
		return access, f.logIn(&access, secret{})
	case !f.UserCredentials:
		return access, gitFailure("%s needs an SSH key, and a remote base can name none: use HTTPS, or include a GitRepository", public(access.url))
	}
	access.ssh, err = f.userSSHKeys()
	return access, err
}

// fetchBase applies no ignore rules, since kustomize knows of none.
func (f *fetcher) fetchBase(ctx context.Context, access gitAccess, repository kustomize.Repository) (snapshot, error) {
	network := f.deadline(ctx, repository.Timeout, "the URL's timeout")
	remote, err := f.dial(network, access)
	if err != nil {
		return snapshot{}, err
	}
	target, err := remote.resolveAny(repository.Ref)
	if err != nil {
		return snapshot{}, err
	}
	return f.cached(ctx, remote.grant, target.revision(), repository.Submodules, func() (listing, error) {
		commit, err := remote.commit(network, target)
		if err != nil {
			return listing{}, err
		}
		files := &checkout{fetcher: f, recurse: repository.Submodules}
		entries, err := files.list(network, remote, commit)
		return listing{entries: entries}, err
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
	return target{}, gitFailure("it has no branch or tag %q, and that is no full hash of a commit", ref)
}
