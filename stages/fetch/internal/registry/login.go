package registry

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"path"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"github.com/sluice-gitops/sluice/stages/fetch/internal/failure"
	"github.com/sluice-gitops/sluice/stages/fetch/internal/session"
	"github.com/sluice-gitops/sluice/stages/kit/cloud"
)

// Matching says which entries of a Docker configuration apply to a repository.
type Matching int

const (
	// ByPath is the kubelet's way, and an OCIRepository's.
	ByPath Matching = iota
	// ByHost also takes an entry for another path, as Helm does.
	ByHost
)

// BestLogin returns the most specific login for repository in the Docker configurations of secrets. If there is
// none, it returns the user's own login where that is allowed, and otherwise an anonymous one.
func BestLogin(ctx context.Context, s *session.Session, repository name.Repository, match Matching, secrets ...session.Secret) (authn.Authenticator, error) {
	var best string
	var login authn.AuthConfig
	for _, secret := range secrets {
		logins, err := readDockerConfig(secret)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(logins)) {
			scope := loginScope(key)
			if match == ByHost && !covers(scope, repository) {
				scope, _, _ = strings.Cut(scope, "/")
			}
			if scope > best && covers(scope, repository) {
				best = scope
				login = logins[key]
			}
		}
	}
	if best == "" && s.UserCredentials {
		return userLogin(ctx, repository)
	}
	if best == "" {
		return authn.Anonymous, nil
	}
	s.RedactLogin(login.Username, login.Password)
	s.Redact(login.IdentityToken, login.RegistryToken)
	return authn.FromConfig(login), nil
}

func userLogin(ctx context.Context, repository name.Repository) (authn.Authenticator, error) {
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return nil, failure.Newf(sourcev1.AuthenticationFailedReason, "reading your Docker login for %s: %w", repository.RegistryStr(), err)
	}
	return login, nil
}

// readDockerConfig finds no login in a Secret of another type, as the kubelet does.
func readDockerConfig(s session.Secret) (map[string]authn.AuthConfig, error) {
	var config struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	// The decoder's own errors can quote the text.
	if text, ok := s.Data[corev1.DockerConfigJsonKey]; ok && json.Unmarshal(text, &config) != nil {
		return nil, s.Invalid("%s is invalid", corev1.DockerConfigJsonKey)
	}
	if text, ok := s.Data[corev1.DockerConfigKey]; ok && json.Unmarshal(text, &config.Auths) != nil {
		return nil, s.Invalid("%s is invalid", corev1.DockerConfigKey)
	}
	return config.Auths, nil
}

// loginScope turns a key of a Docker configuration, such as https://index.docker.io/v1/, into host/path.
func loginScope(key string) string {
	if _, address, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = address
	}
	host, rest, _ := strings.Cut(key, "/")
	if host == "docker.io" {
		host = name.DefaultRegistry
	}
	rest += "/"
	return path.Join(host, strings.TrimPrefix(strings.TrimPrefix(rest, "v1/"), "v2/"))
}

// covers follows the kubelet: a "*" stands for a part of one label of the host.
func covers(scope string, repository name.Repository) bool {
	pattern, prefix, _ := strings.Cut(scope, "/")
	labels := func(address string) string {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host = address
		}
		return strings.ReplaceAll(host, ".", "/") + "/:" + port
	}
	matches, _ := path.Match(labels(pattern), labels(repository.RegistryStr()))
	return matches && strings.HasPrefix(repository.RepositoryStr(), prefix)
}

// CloudLogin returns the login of a cloud's identity for repository.
func CloudLogin(ctx context.Context, s *session.Session, provider string, identity cloud.Identity, repository name.Repository) (authn.Authenticator, error) {
	login, err := identity.Registry(ctx, provider, repository)
	if err != nil {
		return nil, session.LoginFailure(provider, identity, err)
	}
	s.RedactLogin(login.Username, login.Password)
	return authn.FromConfig(*login), nil
}
