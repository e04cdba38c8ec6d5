package preflight

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestAServicesArtifactComesThroughTheAPIServer(t *testing.T) {
	apiServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"), " ", r.URL.Path)
	}))
	defer apiServer.Close()
	get := func(address string) string {
		response, err := http.Get(address)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	const service = "Bearer mine /prefix/api/v1/namespaces/gitops/services/source-controller:"
	for address, want := range map[string]string{
		"http://source-controller.gitops.svc.cluster.local./bucket/a/b.tar.gz": service + "80/proxy/bucket/a/b.tar.gz",
		"http://source-controller.gitops.svc:9090/../../../secrets/git":        service + "9090/proxy/secrets/git",
		"http://source-controller.gitops.svc/%2e%2e/%2e%2e/secrets":            service + "80/proxy/secrets",
	} {
		local, stop, err := reach(&rest.Config{Host: apiServer.URL + "/prefix", BearerToken: "mine"}, address)
		require.NoError(t, err)
		require.Equal(t, want, get(local))
		require.Contains(t, get(local+"x"), "404")
		stop()
	}
	unchanged, _, err := reach(nil, "http://127.0.0.1:1/a.tar.gz")
	require.NoError(t, err)
	require.Equal(t, "http://127.0.0.1:1/a.tar.gz", unchanged)
}
