package git_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// withSecret returns a source whose Secret, team/git, has data.
func withSecret(f *fetchtest.Fetcher, url string, reference fetchtest.GitRef, data map[string]string) sourcespec.Source {
	source := fetchtest.GitSource(url, reference)
	source.Git.Spec.SecretRef = f.AddSecret("git", data)
	return source
}

func TestCredentials(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{TLS: true, Username: "reader", Password: "sesame", Token: "ticket"})
	pinned := fetchtest.GitRef{Commit: fetchtest.Commit(t, repository, map[string]string{"a": "private"})}
	ca := string(server.CA())
	// One fetcher for all, so that each refusal is also of a revision in the cache.
	f := fetchtest.New()

	for name, data := range map[string]map[string]string{
		"a password":         {"ca.crt": ca, "username": "reader", "password": "sesame"},
		"a bearer token":     {"ca.crt": ca, "bearerToken": "ticket"},
		"the old key caFile": {"caFile": ca, "bearerToken": "ticket"},
	} {
		t.Run(name+" is accepted", func(t *testing.T) {
			require.Equal(t, "private", f.Fetch(t, withSecret(f, repository.URL, pinned, data)).Files["a"])
		})
	}
	for name, test := range map[string]struct {
		data            map[string]string
		reason, message string
	}{
		"no credentials":       {map[string]string{"ca.crt": ca}, "AuthenticationFailed", "authentication required"},
		"a wrong password":     {map[string]string{"ca.crt": ca, "username": "reader", "password": "barley"}, "AuthenticationFailed", repository.URL},
		"a password alone":     {map[string]string{"ca.crt": ca, "password": "sesame"}, "AuthenticationFailed", "no username"},
		"an unknown authority": {map[string]string{"bearerToken": "ticket"}, "GitOperationFailed", "certificate"},
		"a broken ca.crt":      {map[string]string{"ca.crt": "text"}, "AuthenticationFailed", "team/git: ca.crt"},
		"a GitHub App":         {map[string]string{"githubAppID": "1"}, "InvalidProviderConfiguration", "spec.provider"},
	} {
		t.Run(name+" is refused", func(t *testing.T) {
			f.Refused(t, withSecret(f, repository.URL, pinned, test.data), test.reason, test.message)
		})
	}
	t.Run("the URL may hold them", func(t *testing.T) {
		url := strings.Replace(repository.URL, "://", "://reader:sesame@", 1)
		require.Len(t, f.Fetch(t, withSecret(f, url, pinned, map[string]string{"ca.crt": ca})).Files, 1)
	})
	t.Run("the Secret is read from the source's namespace", func(t *testing.T) {
		source := withSecret(f, repository.URL, pinned, nil)
		source.Git.Namespace = "other"
		f.Refused(t, source, "AuthenticationFailed", "other/git")
		fetchtest.New().Refused(t, source, "AuthenticationFailed", "no cluster")
	})
}

func TestTenantsShareNoCache(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	pinned := fetchtest.GitRef{Commit: fetchtest.Commit(t, repository, map[string]string{"a": "a"})}
	f := fetchtest.New()
	f.Fetch(t, withSecret(f, repository.URL, pinned, map[string]string{"bearerToken": "ticket"}))
	anonymous := fetchtest.GitSource(repository.URL, pinned)
	f.Fetch(t, anonymous)
	anonymous.Git.Namespace = "other"
	f.Fetch(t, anonymous)
	require.Equal(t, 3, server.Downloads())
}

func TestSSH(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	stranger, empty := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "private"})
	locked, err := server.Identity("sesame")
	require.NoError(t, err)
	good, foreign := fetchtest.SSHSecret(t, server), fetchtest.SSHSecret(t, stranger)
	identity, hosts := good["identity"], good["known_hosts"]
	f := fetchtest.New()

	for name, data := range map[string]map[string]string{
		"an identity":               good,
		"an identity with a phrase": {"identity": locked, "password": "sesame", "known_hosts": hosts},
	} {
		t.Run(name+" is accepted", func(t *testing.T) {
			require.Equal(t, "private", f.Fetch(t, withSecret(f, repository.SSH, fetchtest.OnMain, data)).Files["a"])
		})
	}
	impostor := strings.Fields(hosts)[0] + " " + strings.SplitN(foreign["known_hosts"], " ", 2)[1]
	for message, data := range map[string]map[string]string{
		"SSH needs known_hosts":              {"identity": identity},
		"SSH needs identity":                 {"known_hosts": hosts},
		"known_hosts has no key for":         {"identity": identity, "known_hosts": foreign["known_hosts"]},
		"is not one that known_hosts trusts": {"identity": identity, "known_hosts": impostor},
		"has a line that is no host key":     {"identity": identity, "known_hosts": "text"},
		"does not accept the identity":       {"identity": foreign["identity"], "known_hosts": hosts},
		"there is no password":               {"identity": locked, "known_hosts": hosts},
		"password incorrect":                 {"identity": locked, "password": "barley", "known_hosts": hosts},
	} {
		t.Run("fails with "+message, func(t *testing.T) {
			f.Refused(t, withSecret(f, repository.SSH, fetchtest.OnMain, data), "AuthenticationFailed", message)
		})
	}
	t.Run("the server's complaint is passed on", func(t *testing.T) {
		f.Refused(t, withSecret(f, repository.SSH+"-gone", fetchtest.OnMain, good), "GitOperationFailed", "does not appear to be a git repository")
	})
	t.Run("an empty repository fails", func(t *testing.T) {
		f.Refused(t, withSecret(f, empty.SSH, fetchtest.OnMain, foreign), "EmptyGitRepository", "empty")
	})
	t.Run("a server that never shakes hands meets spec.timeout", func(t *testing.T) {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer silent.Close()
		source := withSecret(f, "ssh://git@"+silent.Addr().String()+"/fleet", fetchtest.OnMain, good)
		source.Git.Spec.Timeout = &metav1.Duration{Duration: 200 * time.Millisecond}
		_, err = f.Try(t, source)
		require.ErrorContains(t, err, "timeout")
	})
}

func TestClientCertificate(t *testing.T) {
	client, err := loopback.NewCertificate()
	require.NoError(t, err)
	server, repository := fetchtest.ServeGit(t, gitserver.Options{Client: client})
	fetchtest.Commit(t, repository, map[string]string{"a": "private"})
	f, data := fetchtest.New(), map[string]string{"ca.crt": string(server.CA()), "tls.crt": string(client.PEM), "tls.key": string(client.Key)}
	require.Len(t, f.Fetch(t, withSecret(f, repository.URL, fetchtest.OnMain, data)).Files, 1)

	delete(data, "tls.key")
	f.Refused(t, withSecret(f, repository.URL, fetchtest.OnMain, data), "AuthenticationFailed", "no pair")
	delete(data, "tls.crt")
	_, err = f.Try(t, withSecret(f, repository.URL, fetchtest.OnMain, data))
	require.Error(t, err)
}

func TestGitProxy(t *testing.T) {
	server, repository := fetchtest.ServeGit(t, gitserver.Options{})
	fetchtest.Commit(t, repository, map[string]string{"a": "a"})
	for name, url := range map[string]string{"HTTP": repository.URL, "SSH": repository.SSH} {
		t.Run(name+" goes through it, and never around it", func(t *testing.T) {
			f := fetchtest.New()
			source := withSecret(f, url, fetchtest.OnMain, fetchtest.SSHSecret(t, server))
			proxy, secret := f.StartProxy(t)
			source.Git.Spec.ProxySecretRef = secret
			require.Len(t, f.Fetch(t, source).Files, 1)
			require.Positive(t, proxy.Connections())

			before := proxy.Connections()
			f.SecretData["proxy"]["address"] = strings.Replace(proxy.URL, "socks5:", "socks5h:", 1)
			f.Fetch(t, source)
			require.Greater(t, proxy.Connections(), before)

			f.SecretData["proxy"]["password"] = "barley"
			_, err := f.Try(t, source)
			require.ErrorContains(t, err, "authentication failed")
			f.AddSecret("proxy", map[string]string{"address": "proxy:8080"})
			f.Refused(t, source, "AuthenticationFailed", "team/proxy: address")
		})
	}
}
