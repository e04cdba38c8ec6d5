package fetch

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
)

// gitAccess is one tenant's way into one repository.
type gitAccess struct {
	// url has no credentials in it, but for SSH's user.
	url *url.URL
	// relative marks the scp-like form, whose path starts at the user's home.
	relative bool
	route
	login transport.AuthMethod
	ssh   *sshKeys
}

var scpLike = regexp.MustCompile(`^([\w.-]+@[^/:]+):(.*)$`)

// locate reads a repository's URL in the forms that reach a server. A local path is none.
func locate(address string) (access gitAccess, ok bool) {
	if match := scpLike.FindStringSubmatch(address); match != nil {
		address, access.relative = "ssh://"+match[1]+"/"+strings.TrimPrefix(match[2], "/"), !strings.HasPrefix(match[2], "/")
	}
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"http", "https", "ssh"}, parsed.Scheme) || parsed.Host == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return gitAccess{}, false
	}
	access.url = parsed
	return access, true
}

func (a gitAccess) overSSH() bool { return a.url.Scheme == "ssh" }

// gitAccess reads the URL and the Secrets by Flux's rules.
func (f *fetcher) gitAccess(ctx context.Context, spec sourcev1.GitRepositorySpec) (gitAccess, error) {
	access, ok := locate(spec.URL)
	if !ok || scpLike.MatchString(spec.URL) {
		// Not quoted, since it may hold a password.
		return access, failf(sourcev1.URLInvalidReason, "spec.url must have the form https://host/path, http://host/path or ssh://user@host/path")
	}
	credentials, err := f.credentials(ctx, "spec.secretRef", spec.SecretRef)
	if err != nil {
		return access, err
	}
	if credentials.text("githubAppID") != "" {
		return access, failf(sourcev1.InvalidProviderConfigurationReason, "%s: it is a GitHub App's, which needs spec.provider", credentials.origin)
	}
	if access.route, err = f.route(ctx, credentials, spec.ProxySecretRef); err != nil {
		return access, err
	}
	if access.overSSH() {
		access.ssh, err = readSSHKeys(credentials)
		return access, err
	}
	return access, f.logIn(&access, credentials)
}

// logIn moves the login of an HTTP URL into access, unless the Secret has one.
func (f *fetcher) logIn(access *gitAccess, credentials secret) error {
	username, token := access.url.User.Username(), credentials.text("bearerToken")
	password, _ := access.url.User.Password()
	if access.url.User != nil {
		f.presented = append(f.presented, access.url.String())
		access.url.User = nil
	}
	if token == "" {
		username, password = cmp.Or(credentials.text("username"), username), cmp.Or(credentials.text("password"), password)
	}
	f.hideLogin(username, password)
	f.hidden = append(f.hidden, token)
	switch {
	case username != "":
		access.login = &http.BasicAuth{Username: username, Password: password}
	case password != "":
		return failf(sourcev1.AuthenticationFailedReason, "%s has a password and no username", access.url)
	case token != "":
		access.login = &http.TokenAuth{Token: token}
	}
	return nil
}

// submoduleAccess returns the way to a submodule of parent. A commit chooses
// the URL, so credentials go along only to the same server.
func (f *fetcher) submoduleAccess(parent gitAccess, address string) (gitAccess, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		parent.url = parent.url.JoinPath(address)
		return parent, nil
	}
	access, ok := locate(address)
	if !ok {
		return access, gitFailure("its URL must be relative, or reach a server by HTTPS, HTTP or SSH")
	}
	if server(access.url) == server(parent.url) {
		access.route, access.login, access.ssh = parent.route, parent.login, parent.ssh
	} else if access.route = (route{proxy: parent.proxy, tls: parent.tls.Clone()}); access.tls != nil {
		access.tls.Certificates = nil
	}
	if access.overSSH() {
		return access, nil
	}
	return access, f.logIn(&access, secret{})
}

// server returns the protocol, host and port of a URL.
func server(address *url.URL) [3]string {
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443", "ssh": "22"}[address.Scheme])
	return [3]string{address.Scheme, strings.ToLower(address.Hostname()), port}
}
