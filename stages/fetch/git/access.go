package git

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

// endpoint is a repository's address, with the route and the credentials to reach it.
type endpoint struct {
	// url holds no credentials, except for the SSH user.
	url *url.URL
	// relative marks the scp-like form, whose path starts at the user's home.
	relative bool
	session.Route
	login transport.AuthMethod
	ssh   *sshKeys
}

var scpLike = regexp.MustCompile(`^([\w.-]+@[^/:]+):(.*)$`)

// parseEndpoint accepts HTTP, HTTPS, SSH and scp-like URLs. It refuses a local path.
func parseEndpoint(address string) (access endpoint, ok bool) {
	if match := scpLike.FindStringSubmatch(address); match != nil {
		address = "ssh://" + match[1] + "/" + strings.TrimPrefix(match[2], "/")
		access.relative = !strings.HasPrefix(match[2], "/")
	}
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"http", "https", "ssh"}, parsed.Scheme) || parsed.Host == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return endpoint{}, false
	}
	access.url = parsed
	return access, true
}

func (a endpoint) overSSH() bool { return a.url.Scheme == "ssh" }

// endpointOf reads the URL and the Secrets by Flux's rules.
func (f *fetcher) endpointOf(ctx context.Context, spec sourcev1.GitRepositorySpec) (endpoint, error) {
	access, ok := parseEndpoint(spec.URL)
	if !ok || scpLike.MatchString(spec.URL) {
		// Not quoted, since it may hold a password.
		return access, failure.Newf(sourcev1.URLInvalidReason, "spec.url must have the form https://host/path, http://host/path or ssh://user@host/path")
	}
	credentials, err := f.OptionalSecret(ctx, "spec.secretRef", spec.SecretRef)
	if err != nil {
		return access, err
	}
	if err := checkProvider(spec.Provider, credentials); err != nil {
		return access, err
	}
	access.Route, err = f.Route(ctx, credentials, spec.ProxySecretRef)
	if err != nil {
		return access, err
	}
	if access.overSSH() {
		access.ssh, err = readSSHKeys(credentials)
		return access, err
	}
	if !isGeneric(spec.Provider) {
		return access, f.setProviderLogin(f.WithSpecTimeout(ctx, spec.Timeout), &access, spec, credentials)
	}
	return access, f.setLogin(&access, credentials)
}

// setLogin moves the login of an HTTP URL into access, unless the Secret has one.
func (f *fetcher) setLogin(access *endpoint, credentials session.Secret) error {
	username := access.url.User.Username()
	token := credentials.Text("bearerToken")
	password, _ := access.url.User.Password()
	if access.url.User != nil {
		f.AddToScope(access.url.String())
		access.url.User = nil
	}
	if token == "" {
		username = cmp.Or(credentials.Text("username"), username)
		password = cmp.Or(credentials.Text("password"), password)
	}
	f.RedactLogin(username, password)
	f.Redact(token)
	switch {
	case username != "":
		access.login = &http.BasicAuth{Username: username, Password: password}
	case password != "":
		return failure.Newf(sourcev1.AuthenticationFailedReason, "%s has a password and no username", access.url)
	case token != "":
		access.login = &http.TokenAuth{Token: token}
	}
	return nil
}

// submoduleEndpoint returns the endpoint for a submodule of parent. A commit chooses the URL, so the parent's
// credentials are sent only to the parent's server.
func (f *fetcher) submoduleEndpoint(parent endpoint, address string) (endpoint, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		parent.url = parent.url.JoinPath(address)
		return parent, nil
	}
	access, ok := parseEndpoint(address)
	if !ok {
		return access, operationFailure("its URL must be relative, or reach a server by HTTPS, HTTP or SSH")
	}
	if server(access.url) == server(parent.url) {
		access.Route = parent.Route
		access.login = parent.login
		access.ssh = parent.ssh
	} else {
		access.Route = session.Route{Proxy: parent.Proxy, TLS: parent.TLS.Clone()}
		if access.TLS != nil {
			access.TLS.Certificates = nil
		}
	}
	if access.overSSH() {
		return access, nil
	}
	return access, f.setLogin(&access, session.Secret{})
}

// server returns the protocol, host and port of a URL.
func server(address *url.URL) [3]string {
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443", "ssh": "22"}[address.Scheme])
	return [3]string{address.Scheme, strings.ToLower(address.Hostname()), port}
}
