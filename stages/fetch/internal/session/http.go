package session

import (
	"context"
	_ "crypto/sha512"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/opencontainers/go-digest"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
)

// Transport returns connections that no other fetch shares.
func (s *Session) Transport(r Route) *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = r.TLS.Clone()
	transport.MaxIdleConnsPerHost = ConcurrentDownloads
	if r.Proxy != nil {
		transport.Proxy = http.ProxyURL(r.Proxy)
	}
	s.OnClose(transport.CloseIdleConnections)
	return transport
}

// Get requests a URL, with no credentials other than those in the URL.
func (s *Session) Get(ctx context.Context, address *url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	return Send(&http.Client{Transport: s.Transport(Route{})}, request)
}

// Send sends a request. Its error leaves out the URL, whose query may be a signature.
func Send(client *http.Client, request *http.Request) (*http.Response, error) {
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	return response, err
}

// IsHTTP reports whether a URL is an absolute HTTP or HTTPS URL.
func IsHTTP(address *url.URL) bool {
	hasScheme := address.Scheme == "http" || address.Scheme == "https"
	return hasScheme && address.Host != ""
}

// PublicURL returns a URL without the parts that can hold a secret.
func PublicURL(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}

// Download copies a stream to a spool, checks its digest, and returns a reader for the copy.
func (s *Session) Download(from io.ReadCloser, declaredSize int64, expected digest.Digest) (io.Reader, error) {
	if declaredSize > limits.MaxDownload {
		return nil, limits.Exceeded("the download", limits.MaxDownload)
	}
	spool, err := s.NewSpool()
	if err != nil {
		return nil, err
	}
	digester := expected.Algorithm().Digester()
	whole, err := spool.Add(io.TeeReader(limits.Reader(from, limits.MaxDownload, "the download"), digester.Hash()))
	if err != nil {
		return nil, err
	}
	if actual := digester.Digest(); actual != expected {
		return nil, failure.Newf(meta.ArtifactFailedReason, "its digest is %s, and should be %s", actual, expected)
	}
	return spool.Open(whole), nil
}
