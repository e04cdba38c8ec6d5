package registry

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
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
	page, err := io.ReadAll(&t.list)
	_ = response.Body.Close()
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(page))
	if response.Header.Get("Link") == "" {
		response.Header.Set("Link", impliedLink(request.URL, page))
	}
	// The library takes an insecure or private registry for http, speaks https to it if it can,
	// and then refuses a next page for its scheme.
	if next := nextPage(request, response); next != nil {
		next.Scheme = t.repository.Scheme()
		response.Header.Set("Link", "<"+next.String()+`>; rel="next"`)
	}
	return response, nil
}

// impliedLink returns the link to the next page if this one is full. A registry need not send that link.
func impliedLink(asked *url.URL, page []byte) string {
	var list struct {
		Tags []string `json:"tags"`
	}
	query := asked.Query()
	if json.Unmarshal(page, &list) != nil || len(list.Tags) == 0 || strconv.Itoa(len(list.Tags)) != query.Get("n") {
		return ""
	}
	last := list.Tags[len(list.Tags)-1]
	if last == query.Get("last") { // the registry has no pages, and exactly that many tags
		return ""
	}
	query.Set("last", last)
	return "<?" + query.Encode() + `>; rel="next"`
}
