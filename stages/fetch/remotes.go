package fetch

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/snapshot"
	"github.com/sluice-gitops/sluice/stages/internal/kustomize"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
)

// remoteFetcher fetches remote bases and files for one Kustomization. They have no
// Secret: like kustomize, they get only the credentials that their URL holds.
type remoteFetcher struct {
	stage *Stage
	job   *stages.Job
}

func (r remoteFetcher) newSession() *session.Session {
	current := r.stage.newSession(r.job.Payloads)
	current.Namespace = r.job.Namespace
	return current
}

// Download implements [kustomize.Network].
func (r remoteFetcher) Download(ctx context.Context, entry string) (kustomize.Download, error) {
	address, err := url.Parse(entry)
	if err != nil || address.Host == "" {
		return kustomize.Download{}, failure.Newf(meta.BuildFailedReason, "the URL is invalid")
	}
	current := r.newSession()
	defer current.Close()
	file := kustomize.Download{Name: session.PublicURL(&url.URL{Scheme: address.Scheme, Host: address.Host, Path: path.Clean("/" + address.Path)})}
	response, err := current.Get(current.WithTimeout(ctx, session.DefaultTimeout, "the time for a file"), address)
	if err != nil {
		return file, failure.Classify(file.Name, meta.BuildFailedReason, 0, err)
	}
	defer response.Body.Close()
	file.IsPage = strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
	if response.StatusCode >= http.StatusMultipleChoices {
		err = errors.New(response.Status)
	} else {
		file.Content, err = readBody(ctx, current, entry, response)
	}
	return file, failure.Classify(file.Name, meta.BuildFailedReason, response.StatusCode, err)
}

// readBody leaves the body unread if the cache on disk has the file with the same ETag.
func readBody(ctx context.Context, current *session.Session, address string, response *http.Response) ([]byte, error) {
	read := func() ([]byte, error) { return limits.ReadFile(response.Body, response.ContentLength, "the file") }
	version := response.Header.Get("ETag")
	if version == "" || current.Disk == nil {
		return read()
	}
	kept, err := current.Cached(ctx, current.Scope(address), version, nil, func() (listed snapshot.Listing, _ error) {
		content, err := read()
		if err == nil {
			listed.Details.Archive, err = current.Payloads.Content.Put(ctx, content)
		}
		return listed, err
	})
	if err != nil {
		return nil, err
	}
	return current.Payloads.Content.Get(ctx, kept.Details.Archive)
}

// Clone implements [kustomize.Network].
func (r remoteFetcher) Clone(ctx context.Context, repository kustomize.Repository) (string, filetree.Artifact, error) {
	current := r.newSession()
	defer current.Close()
	name, artifact, err := r.stage.git.FetchBase(ctx, current, repository)
	if err != nil {
		return "", filetree.Artifact{}, current.RedactError(err)
	}
	return name, artifact, nil
}
