package git_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
)

func TestInvalidTLSAndProxySecrets(t *testing.T) {
	for name, test := range map[string]struct {
		tls     map[string]string
		proxy   map[string]string
		message string
	}{
		"a CA that is not PEM":           {tls: map[string]string{"ca.crt": "junk"}, message: "spec.secretRef team/tls: ca.crt holds no PEM certificate"},
		"an empty ca.crt beside caFile":  {tls: map[string]string{"ca.crt": "", "caFile": "junk"}, message: "failed to parse CA certificate"},
		"a certificate without its key":  {tls: map[string]string{"tls.crt": "junk"}, message: "are no pair: found certificate but missing private key"},
		"a pair that is not PEM":         {tls: map[string]string{"tls.crt": "junk", "tls.key": "sesame"}, message: "failed to parse TLS certificate and key"},
		"a proxy with no address":        {proxy: map[string]string{"password": "sesame"}, message: "spec.proxySecretRef team/proxy: address must be"},
		"a proxy with no host":           {proxy: map[string]string{"address": "http://"}, message: "address must be"},
		"a proxy of another protocol":    {proxy: map[string]string{"address": "ftp://127.0.0.1"}, message: "address must be"},
		"a proxy address that is no URL": {proxy: map[string]string{"address": "http://user:sesame@127.0.0.1:port"}, message: "address must be"},
	} {
		t.Run(name, func(t *testing.T) {
			server := loopback.Serve(http.NotFoundHandler(), false, nil)
			t.Cleanup(server.Close)
			f := fetchtest.New()
			source := fetchtest.GitSource(server.URL+"/app.git", fetchtest.OnMain)
			source.Git.Spec.SecretRef = f.AddSecret("tls", test.tls)
			if test.proxy != nil {
				source.Git.Spec.ProxySecretRef = f.AddSecret("proxy", test.proxy)
			}
			require.NotContains(t, f.Refused(t, source, "AuthenticationFailed", test.message), "sesame")
		})
	}
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		username, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintln("denied", r.Header.Get("Authorization"), username, password), http.StatusForbidden)
	}))
	defer echo.Close()
	f := fetchtest.New()
	for _, user := range []string{"reader:sesame@", "sesame@", "reader:sesame%zz@", "reader:sesame/x@"} {
		_, err := f.Try(t, fetchtest.GitSource(strings.Replace(echo.URL, "://", "://"+user, 1), fetchtest.GitRef{}))
		require.Error(t, err)
		require.NotRegexp(t, "sesame|Basic [^*]", err.Error())
	}
	message := f.Refused(t, withSecret(f, echo.URL, fetchtest.GitRef{}, map[string]string{"bearerToken": "sesame"}), "AuthenticationFailed", echo.URL)
	require.NotContains(t, message, "sesame")
}
