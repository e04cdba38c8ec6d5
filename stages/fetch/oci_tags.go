package fetch

import (
	"net/http"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/name"
)

// maxTagPages stops a registry whose pages never end. The library asks for 1,000 tags at a time.
const maxTagPages = 1000

// tagPages mends how the library follows a list of tags, and bounds the list, which it reads into memory.
type tagPages struct {
	http.RoundTripper
	repository name.Repository
	pages      int
	// list is the page that is being read. It counts those before it too.
	list limited
}

func (t *tagPages) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasSuffix(request.URL.Path, "/tags/list") {
		return t.RoundTripper.RoundTrip(request)
	}
	if t.pages++; t.pages > maxTagPages {
		return nil, failf(sourcev1.ReadOperationFailedReason, "the list of tags has over %d pages", maxTagPages)
	}
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.list = limited{ReadCloser: response.Body, what: "the list of tags", limit: maxRefsSize, size: t.list.size}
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
