package git

import (
	"context"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
)

func isGeneric(provider string) bool {
	return provider == "" || provider == sourcev1.GitProviderGeneric
}

// checkProvider refuses a GitHub App's Secret without its provider, and the reverse.
func checkProvider(provider string, credentials session.Secret) error {
	switch isApp := credentials.Text("githubAppID") != ""; {
	case isApp && isGeneric(provider):
		return failure.Newf(sourcev1.InvalidProviderConfigurationReason, "%s: it is a GitHub App's, which needs spec.provider github", credentials.Origin)
	case !isApp && provider == sourcev1.GitProviderGitHub:
		return failure.Newf(sourcev1.InvalidProviderConfigurationReason, "spec.provider github needs a spec.secretRef with githubAppID")
	}
	return nil
}

// setProviderLogin gives access the token of a GitHub App, or of a cloud's identity.
func (f *fetcher) setProviderLogin(ctx context.Context, access *endpoint, spec sourcev1.GitRepositorySpec, credentials session.Secret) error {
	access.url.User = nil // Azure DevOps shows its URLs with a user
	if spec.Provider == sourcev1.GitProviderGitHub {
		return f.setAppLogin(ctx, access, credentials)
	}
	identity, err := f.CloudIdentity(spec.Provider, spec.ServiceAccountName, access.Route)
	if err != nil {
		return err
	}
	login, err := identity.Git(ctx, spec.Provider, access.url)
	if err != nil {
		return session.LoginFailure(spec.Provider, identity, err)
	}
	f.RedactLogin(login.Username, login.Password)
	f.Redact(login.Username, login.BearerToken) // AWS puts its session token in the username
	access.login = &http.TokenAuth{Token: login.BearerToken}
	if login.BearerToken == "" {
		access.login = &http.BasicAuth{Username: login.Username, Password: login.Password}
	}
	return nil
}

func (f *fetcher) setAppLogin(ctx context.Context, access *endpoint, app session.Secret) error {
	if f.Cloud == nil {
		return failure.Newf(failure.UnsupportedReason, "a GitHub App's login is only used in a cluster")
	}
	username, token, err := f.Cloud.GitHubApp(ctx, f.Namespace, app.Data, access.TLS, access.Proxy)
	if err != nil {
		return app.Invalid("logging in as a GitHub App: %w", err)
	}
	f.RedactLogin(username, token)
	access.login = &http.BasicAuth{Username: username, Password: token}
	return nil
}
