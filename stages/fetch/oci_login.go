package fetch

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
)

// registryLogin returns the login of the pull secrets' most specific entry for repository.
func (f *fetcher) registryLogin(ctx context.Context, repository name.Repository, spec sourcev1.OCIRepositorySpec) (authn.Authenticator, error) {
	secrets, err := f.pullSecrets(ctx, spec)
	if err != nil {
		return nil, err
	}
	return f.bestLogin(ctx, repository, byPath, secrets...)
}

// matching says which entries of a Docker configuration will do for a repository.
type matching int

const (
	// byPath is the kubelet's way, and an OCIRepository's.
	byPath matching = iota
	// byHost also takes an entry for another path, as Helm does.
	byHost
)

func (f *fetcher) bestLogin(ctx context.Context, repository name.Repository, match matching, secrets ...secret) (authn.Authenticator, error) {
	var best string
	var login authn.AuthConfig
	for _, s := range secrets {
		logins, err := readDockerConfig(s)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(logins)) {
			scope := loginScope(key)
			if match == byHost && !covers(scope, repository) {
				scope, _, _ = strings.Cut(scope, "/")
			}
			if scope > best && covers(scope, repository) {
				best, login = scope, logins[key]
			}
		}
	}
	if best == "" && f.UserCredentials {
		return userLogin(ctx, repository)
	}
	if best == "" {
		return authn.Anonymous, nil
	}
	f.hideLogin(login.Username, login.Password)
	f.hidden = append(f.hidden, login.IdentityToken, login.RegistryToken)
	return authn.FromConfig(login), nil
}

func userLogin(ctx context.Context, repository name.Repository) (authn.Authenticator, error) {
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return nil, failf(sourcev1.AuthenticationFailedReason, "reading your Docker login for %s: %w", repository.RegistryStr(), err)
	}
	return login, nil
}

// pullSecrets returns spec.secretRef, then the imagePullSecrets of spec.serviceAccountName.
func (f *fetcher) pullSecrets(ctx context.Context, spec sourcev1.OCIRepositorySpec) ([]secret, error) {
	var secrets []secret
	if spec.SecretRef != nil {
		named, err := f.credentials(ctx, "spec.secretRef", spec.SecretRef)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, named)
	}
	if spec.ServiceAccountName == "" {
		return secrets, nil
	}
	names, err := f.pullSecretNames(ctx, spec.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		attached, err := f.secret(ctx, "the pull secret", name, sourcev1.AuthenticationFailedReason)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, attached)
	}
	return secrets, nil
}

// readDockerConfig finds no login in a Secret of another type, as the kubelet does.
func readDockerConfig(s secret) (map[string]authn.AuthConfig, error) {
	var config struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	// The decoder's own errors can quote the text.
	if text, ok := s.data[corev1.DockerConfigJsonKey]; ok && json.Unmarshal(text, &config) != nil {
		return nil, s.invalid("%s is invalid", corev1.DockerConfigJsonKey)
	}
	if text, ok := s.data[corev1.DockerConfigKey]; ok && json.Unmarshal(text, &config.Auths) != nil {
		return nil, s.invalid("%s is invalid", corev1.DockerConfigKey)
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
