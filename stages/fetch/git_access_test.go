package fetch_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/gitserver"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

// withSecret returns a source whose Secret, team/git, has data.
func (f *fetcher) withSecret(url string, reference ref, data map[string]string) sourcespec.Source {
	source := gitSource(url, reference)
	source.Git.Spec.SecretRef = f.secret("git", data)
	return source
}

func TestCredentials(t *testing.T) {
	server, repository := serve(t, gitserver.Options{TLS: true, Username: "reader", Password: "sesame", Token: "ticket"})
	pinned := ref{Commit: commit(t, repository, map[string]string{"a": "private"})}
	ca := string(server.CA())
	// One fetcher for all, so that each refusal is also of a revision in the cache.
	f := newFetcher()

	for name, data := range map[string]map[string]string{
		"a password":         {"ca.crt": ca, "username": "reader", "password": "sesame"},
		"a bearer token":     {"ca.crt": ca, "bearerToken": "ticket"},
		"the old key caFile": {"caFile": ca, "bearerToken": "ticket"},
	} {
		t.Run(name+" is accepted", func(t *testing.T) {
			require.Equal(t, "private", f.fetch(t, f.withSecret(repository.URL, pinned, data)).files["a"])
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
			f.refused(t, f.withSecret(repository.URL, pinned, test.data), test.reason, test.message)
		})
	}
	t.Run("the URL may hold them", func(t *testing.T) {
		url := strings.Replace(repository.URL, "://", "://reader:sesame@", 1)
		require.Len(t, f.fetch(t, f.withSecret(url, pinned, map[string]string{"ca.crt": ca})).files, 1)
	})
	t.Run("the Secret is read from the source's namespace", func(t *testing.T) {
		source := f.withSecret(repository.URL, pinned, nil)
		source.Git.Namespace = "other"
		f.refused(t, source, "AuthenticationFailed", "other/git")
		newFetcher().refused(t, source, "AuthenticationFailed", "no cluster")
	})
}

func TestTenantsShareNoCache(t *testing.T) {
	server, repository := serve(t, gitserver.Options{})
	pinned := ref{Commit: commit(t, repository, map[string]string{"a": "a"})}
	f := newFetcher()
	f.fetch(t, f.withSecret(repository.URL, pinned, map[string]string{"bearerToken": "ticket"}))
	anonymous := gitSource(repository.URL, pinned)
	f.fetch(t, anonymous)
	anonymous.Git.Namespace = "other"
	f.fetch(t, anonymous)
	require.Equal(t, 3, server.Downloads())
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		username, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintln("denied", r.Header.Get("Authorization"), username, password), http.StatusForbidden)
	}))
	defer echo.Close()
	f := newFetcher()
	for _, user := range []string{"reader:sesame@", "sesame@", "reader:sesame%zz@", "reader:sesame/x@"} {
		_, err := f.try(t, gitSource(strings.Replace(echo.URL, "://", "://"+user, 1), ref{}))
		require.Error(t, err)
		require.NotRegexp(t, "sesame|Basic [^*]", err.Error())
	}
	message := f.refused(t, f.withSecret(echo.URL, ref{}, map[string]string{"bearerToken": "sesame"}), "AuthenticationFailed", echo.URL)
	require.NotContains(t, message, "sesame")
}

func sshSecret(t *testing.T, server *gitserver.Server) map[string]string {
	t.Helper()
	identity, err := server.Identity("")
	require.NoError(t, err)
	return map[string]string{"identity": identity, "known_hosts": server.KnownHosts()}
}

func TestSSH(t *testing.T) {
	server, repository := serve(t, gitserver.Options{})
	stranger, empty := serve(t, gitserver.Options{})
	commit(t, repository, map[string]string{"a": "private"})
	locked, err := server.Identity("sesame")
	require.NoError(t, err)
	good, foreign := sshSecret(t, server), sshSecret(t, stranger)
	identity, hosts := good["identity"], good["known_hosts"]
	f := newFetcher()

	for name, data := range map[string]map[string]string{
		"an identity":               good,
		"an identity with a phrase": {"identity": locked, "password": "sesame", "known_hosts": hosts},
	} {
		t.Run(name+" is accepted", func(t *testing.T) {
			require.Equal(t, "private", f.fetch(t, f.withSecret(repository.SSH, onMain, data)).files["a"])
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
			f.refused(t, f.withSecret(repository.SSH, onMain, data), "AuthenticationFailed", message)
		})
	}
	t.Run("the server's complaint is passed on", func(t *testing.T) {
		f.refused(t, f.withSecret(repository.SSH+"-gone", onMain, good), "GitOperationFailed", "does not appear to be a git repository")
	})
	t.Run("an empty repository fails", func(t *testing.T) {
		f.refused(t, f.withSecret(empty.SSH, onMain, foreign), "EmptyGitRepository", "empty")
	})
	t.Run("a server that never shakes hands meets spec.timeout", func(t *testing.T) {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer silent.Close()
		source := f.withSecret("ssh://git@"+silent.Addr().String()+"/fleet", onMain, good)
		source.Git.Spec.Timeout = &metav1.Duration{Duration: 200 * time.Millisecond}
		_, err = f.try(t, source)
		require.ErrorContains(t, err, "timeout")
	})
}

func TestClientCertificate(t *testing.T) {
	client, err := loopback.NewCertificate()
	require.NoError(t, err)
	server, repository := serve(t, gitserver.Options{Client: client})
	commit(t, repository, map[string]string{"a": "private"})
	f, data := newFetcher(), map[string]string{"ca.crt": string(server.CA()), "tls.crt": string(client.PEM), "tls.key": string(client.Key)}
	require.Len(t, f.fetch(t, f.withSecret(repository.URL, onMain, data)).files, 1)

	delete(data, "tls.key")
	f.refused(t, f.withSecret(repository.URL, onMain, data), "AuthenticationFailed", "no pair")
	delete(data, "tls.crt")
	_, err = f.try(t, f.withSecret(repository.URL, onMain, data))
	require.Error(t, err)
}

func TestGitProxy(t *testing.T) {
	server, repository := serve(t, gitserver.Options{})
	commit(t, repository, map[string]string{"a": "a"})
	for name, url := range map[string]string{"HTTP": repository.URL, "SSH": repository.SSH} {
		t.Run(name+" goes through it, and never around it", func(t *testing.T) {
			f := newFetcher()
			source := f.withSecret(url, onMain, sshSecret(t, server))
			proxy, secret := f.proxy(t)
			source.Git.Spec.ProxySecretRef = secret
			require.Len(t, f.fetch(t, source).files, 1)
			require.Positive(t, proxy.Connections())

			f.secrets["proxy"]["password"] = "barley"
			_, err := f.try(t, source)
			require.ErrorContains(t, err, "authentication failed")
			f.secret("proxy", map[string]string{"address": "proxy:8080"})
			f.refused(t, source, "AuthenticationFailed", "team/proxy: address")
		})
	}
}
