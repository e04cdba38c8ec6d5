package registry

import (
	"net/http"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
)

// maxTagPages stops a registry whose pages never end. The library asks for 1,000 tags at a time.
const maxTagPages = 1000

// tagListTransport fixes the links between pages of tags, and bounds the list, which the library reads into memory.
type tagListTransport struct {
	http.RoundTripper
	repository name.Repository
	pages      int
	// list reads the current page. Its size includes the earlier pages.
	list limits.LimitedReader
}

func (t *tagListTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(request.URL.Path, "/tags/list") {
		return t.RoundTripper.RoundTrip(request)
	}
	t.pages++
	if t.pages > maxTagPages {
		return nil, failure.Newf(sourcev1.ReadOperationFailedReason, "the list of tags has over %d pages", maxTagPages)
	}
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.list = limits.LimitedReader{ReadCloser: response.Body, What: "the list of tags", Limit: limits.MaxRefsSize, Size: t.list.Size}
	response.Body = &t.list
	// The library takes an insecure or private registry for http, speaks https to it if it can,
	// and then refuses a next page for its scheme.
	link, rest, _ := strings.Cut(strings.TrimPrefix(response.Header.Get("Link"), "<"), ">")
	if next, err := request.URL.Parse(link); link != "" && err == nil && next.Host == request.URL.Host {
		next.Scheme = t.repository.Scheme()
		response.Header.Set("Link", "<"+next.String()+">"+rest)
	}
	return response, nil
}
