package agent

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

func TestATunnelStreamsAsTheAccountAndCreatesNothing(t *testing.T) {
	f := newFixture(t)
	firstWasRead := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "%s %q as %q\n", r.Method, r.URL.RequestURI(), r.Header.Get("Impersonate-User"))
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-firstWasRead
		_, _ = fmt.Fprintln(w, "second")
	}))
	t.Cleanup(server.Close)
	targets, err := target.NewResolver(&rest.Config{Host: server.URL}, target.Options{Agent: true})
	require.NoError(t, err)
	agent := Agent{Address: f.address, Key: f.key, Logger: zap.NewNop(), Targets: targets}
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, agent.Run(t.Context(), f.bus.Line())) })
	t.Cleanup(running.Wait)

	spec := &api.KustomizationSpec{Member: &api.Membership{Cluster: "edge"}}
	spec.ServiceAccountName = "tenant"
	spec.KubeConfig = &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: "edge"}}
	send := func(method string) (*http.Response, error) {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://agent.invalid/api/v1/pods?watch=true", nil)
		require.NoError(t, err)
		request.Header.Set("Impersonate-User", "admin")
		return f.hub.Tunnel("fleets", spec).RoundTrip(request)
	}

	response, err := send(http.MethodGet)
	require.NoError(t, err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	lines.Scan()
	close(firstWasRead)
	require.Equal(t, `GET "/api/v1/pods?watch=true" as "system:serviceaccount:fleets:tenant"`, lines.Text())
	lines.Scan()
	require.Equal(t, "second", lines.Text())
	require.False(t, lines.Scan())
	require.NoError(t, lines.Err())

	for _, method := range []string{http.MethodPost, http.MethodDelete} {
		_, err = send(method) //nolint:bodyclose // there is no response
		require.ErrorContains(t, err, "an agent forwards only reads and updates")
	}
}
