package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// maxRedirects is net/http's own limit, which a client with a policy must keep itself.
const maxRedirects = 10

// chartServer is one tenant's way into a chart repository that speaks HTTP.
type chartServer struct {
	*fetcher
	spec sourcev1.HelmRepositorySpec
	// base ends in a slash.
	base   *url.URL
	login  secret
	client *http.Client
	by     grant
}

func (f *fetcher) chartServer(ctx context.Context, spec sourcev1.HelmRepositorySpec) (*chartServer, error) {
	base, err := url.Parse(spec.URL)
	if err != nil || !isHTTP(base) {
		return nil, failf(sourcev1.URLInvalidReason, "a HelmRepository's spec.url must start with http:// or https://, or with oci:// if spec.type is oci")
	}
	password, _ := base.User.Password()
	f.hideLogin(base.User.Username(), password)
	login, route, err := f.repositoryAccess(ctx, spec)
	if err != nil {
		return nil, err
	}
	s := &chartServer{fetcher: f, spec: spec, base: base.JoinPath("/"), login: login}
	s.client, s.by = &http.Client{Transport: f.transport(route), CheckRedirect: s.redirect}, f.grant(s.base.String())
	return s, nil
}

func (s *chartServer) String() string { return strings.TrimSuffix(public(s.base), "/") }

// mayLogIn reports whether the credentials may go to an address.
func (s *chartServer) mayLogIn(to *url.URL) bool {
	return s.spec.PassCredentials || to.Host == s.base.Host && (to.Scheme == s.base.Scheme || to.Scheme == "https")
}

// redirect is stricter than net/http, which passes a login on to other ports and to subdomains.
func (s *chartServer) redirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	if !s.mayLogIn(next.URL) {
		next.Header.Del("Authorization")
	}
	next.Header.Del("Referer") // the query of spec.url may be a token
	return nil
}

func (s *chartServer) index(ctx context.Context) ([]byte, error) {
	return s.read(ctx, s.base.JoinPath(indexFile), http.Header{}, "the index", meta.FailedReason)
}

// chart downloads a package, and checks it against the index.
func (s *chartServer) chart(ctx context.Context, entry indexEntry) ([]byte, error) {
	address, err := s.locate(entry)
	if err != nil {
		return nil, failf(sourcespec.ChartPullReason, "for version %s, the index of %s %w", entry.Version, s, err)
	}
	// Some servers call a package's gzip an encoding, which net/http would then undo.
	packed, err := s.read(ctx, address, http.Header{"Accept-Encoding": {"identity"}}, "the package", sourcespec.ChartPullReason)
	if err != nil {
		return nil, err
	}
	if expected := entry.digest(); expected != "" && expected.Algorithm().FromBytes(packed) != expected {
		return nil, failf(sourcespec.ChartPullReason, "the digest of %s is %s, and the index says %s", public(address), expected.Algorithm().FromBytes(packed), expected)
	}
	return packed, nil
}

func (s *chartServer) locate(entry indexEntry) (*url.URL, error) {
	if len(entry.URLs) == 0 {
		return nil, errors.New("gives no URL")
	}
	reference, err := url.Parse(entry.URLs[0])
	if err != nil {
		return nil, errors.New("gives a URL that is not valid")
	}
	address := s.base.ResolveReference(reference)
	if !isHTTP(address) {
		return nil, fmt.Errorf("gives %s, which is no HTTP URL; a registry needs a HelmRepository of type oci", public(address))
	}
	if !reference.IsAbs() && address.Host == s.base.Host {
		address.RawQuery = s.base.RawQuery // as in Helm, since it may be a token for the whole repository
	}
	return address, nil
}

func (s *chartServer) read(ctx context.Context, address *url.URL, header http.Header, what, reason string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.network(ctx, s.spec.Timeout), http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	username := s.login.text("username")
	if username != "" && s.mayLogIn(address) {
		request.SetBasicAuth(username, s.login.text("password"))
	}
	response, err := send(s.client, request)
	if err != nil {
		return nil, blame(public(address), reason, 0, err)
	}
	defer response.Body.Close()
	var content []byte
	switch {
	case response.StatusCode == http.StatusOK:
		content, err = readWhole(response.Body, response.ContentLength, what)
	case response.StatusCode == http.StatusUnauthorized && username != "" && !s.mayLogIn(response.Request.URL):
		err = fmt.Errorf("%s; the credentials of %s go to another host only with spec.passCredentials", response.Status, s)
	default:
		err = errors.New(response.Status)
	}
	return content, blame(public(address), reason, response.StatusCode, err)
}
