package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	ociv1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
)

// maxReferrerPages stops a registry whose pages never end.
const maxReferrerPages = 100

// referrersTransport joins the pages of a list of referrers, since the library reads only the first.
type referrersTransport struct{ http.RoundTripper }

func (t referrersTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	isList := path.Base(path.Dir(request.URL.Path)) == "referrers"
	if err != nil || !isList || response.StatusCode != http.StatusOK || nextPage(request, response) == nil {
		return response, err
	}
	joined, err := t.readPages(request, response)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(joined)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	response.ContentLength = int64(len(body))
	return response, nil
}

func (t referrersTransport) readPages(request *http.Request, response *http.Response) (joined ociv1.IndexManifest, err error) {
	list := &limits.LimitedReader{What: "the list of referrers", Limit: limits.MaxRefsSize}
	for range maxReferrerPages {
		list.ReadCloser = response.Body
		page, err := ociv1.ParseIndexManifest(list)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return joined, fmt.Errorf("a page of referrers: %s", response.Status)
		}
		if err != nil {
			return joined, err
		}
		page.Manifests = append(joined.Manifests, page.Manifests...)
		joined = *page
		next := nextPage(request, response)
		if next == nil {
			return joined, nil
		}
		request = request.Clone(request.Context())
		request.URL = next
		response, err = t.RoundTripper.RoundTrip(request)
		if err != nil {
			return joined, err
		}
	}
	_ = response.Body.Close()
	return joined, failure.Newf(sourcev1.ReadOperationFailedReason, "the list of referrers has over %d pages", maxReferrerPages)
}

// nextPage returns the target of the Link header, or nil. It stays on the server that the request's login is for.
func nextPage(request *http.Request, response *http.Response) *url.URL {
	link, _, _ := strings.Cut(strings.TrimPrefix(response.Header.Get("Link"), "<"), ">")
	next, err := request.URL.Parse(link)
	if link == "" || err != nil || next.Host != request.URL.Host {
		return nil
	}
	next.Scheme = request.URL.Scheme
	return next
}
