package helm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/limits"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
)

// maxRedirects is net/http's own limit, which a client with a policy must keep itself.
const maxRedirects = 10

// chartServer is a client for an HTTP chart repository, with one tenant's credentials.
type chartServer struct {
	*fetcher
	spec sourcev1.HelmRepositorySpec
	// base ends in a slash.
	base   *url.URL
	login  session.Secret
	client *http.Client
	scope  session.Scope
}

func (f *fetcher) newChartServer(ctx context.Context, spec sourcev1.HelmRepositorySpec) (*chartServer, error) {
	base, err := url.Parse(spec.URL)
	if err != nil || !session.IsHTTP(base) {
		return nil, failure.Newf(sourcev1.URLInvalidReason, "a HelmRepository's spec.url must start with http:// or https://, or with oci:// if spec.type is oci")
	}
	password, _ := base.User.Password()
	f.RedactLogin(base.User.Username(), password)
	login, route, err := f.repositoryAccess(ctx, spec)
	if err != nil {
		return nil, err
	}
	s := &chartServer{fetcher: f, spec: spec, base: base.JoinPath("/"), login: login}
	s.client = &http.Client{Transport: f.Transport(route), CheckRedirect: s.redirect}
	s.scope = f.Scope(s.base.String())
	return s, nil
}

func (s *chartServer) String() string { return strings.TrimSuffix(session.PublicURL(s.base), "/") }

// maySendLogin reports whether the credentials may go to an address.
func (s *chartServer) maySendLogin(to *url.URL) bool {
	noDowngrade := to.Scheme == s.base.Scheme || to.Scheme == "https"
	sameServer := to.Host == s.base.Host && noDowngrade
	return sameServer || s.spec.PassCredentials
}

// redirect is stricter than net/http, which passes a login on to other ports and to subdomains.
func (s *chartServer) redirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	if !s.maySendLogin(next.URL) {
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
		return nil, failure.Newf(sourcespec.ChartPullReason, "for version %s, the index of %s %w", entry.Version, s, err)
	}
	// Some servers call a package's gzip an encoding, which net/http would then undo.
	packed, err := s.read(ctx, address, http.Header{"Accept-Encoding": {"identity"}}, "the package", sourcespec.ChartPullReason)
	if err != nil {
		return nil, err
	}
	if expected := entry.digest(); expected != "" && expected.Algorithm().FromBytes(packed) != expected {
		return nil, failure.Newf(sourcespec.ChartPullReason, "the digest of %s is %s, and the index says %s", session.PublicURL(address), expected.Algorithm().FromBytes(packed), expected)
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
	if !session.IsHTTP(address) {
		return nil, fmt.Errorf("gives %s, which is no HTTP URL; a registry needs a HelmRepository of type oci", session.PublicURL(address))
	}
	if !reference.IsAbs() && address.Host == s.base.Host {
		address.RawQuery = s.base.RawQuery // as in Helm, since it may be a token for the whole repository
	}
	return address, nil
}

func (s *chartServer) read(ctx context.Context, address *url.URL, header http.Header, what, reason string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.WithSpecTimeout(ctx, s.spec.Timeout), http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	username := s.login.Text("username")
	if username != "" && s.maySendLogin(address) {
		request.SetBasicAuth(username, s.login.Text("password"))
	}
	response, err := session.Send(s.client, request)
	if err != nil {
		return nil, failure.Classify(session.PublicURL(address), reason, 0, err)
	}
	defer response.Body.Close()
	var content []byte
	switch {
	case response.StatusCode == http.StatusOK:
		content, err = limits.ReadFile(response.Body, response.ContentLength, what)
	case response.StatusCode == http.StatusUnauthorized && username != "" && !s.maySendLogin(response.Request.URL):
		err = fmt.Errorf("%s; the credentials of %s go to another host only with spec.passCredentials", response.Status, s)
	default:
		err = errors.New(response.Status)
	}
	return content, failure.Classify(session.PublicURL(address), reason, response.StatusCode, err)
}
