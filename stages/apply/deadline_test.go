package apply_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/apply"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// hangOnce never answers the first request for a ConfigMap that has a given method.
type hangOnce struct {
	next http.RoundTripper
	// method is cleared by that request.
	method *atomic.Value
}

func (h hangOnce) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.Contains(request.URL.Path, "/configmaps/") && h.method.CompareAndSwap(request.Method, "") {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	return h.next.RoundTrip(request)
}

func TestARequestThatHangsIsTriedAgain(t *testing.T) {
	plane := startPlane(t)
	hangs := &atomic.Value{}
	hangs.Store("")
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return hangOnce{next, hangs} })
	targets, err := target.NewResolver(config, target.Options{RequestTimeout: 3 * time.Second})
	must(t, err)
	stage := &apply.Stage{Targets: targets}

	for _, method := range []string{http.MethodGet, http.MethodPatch} {
		t.Run(method, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, job := admit(t, plane.Client, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+strings.ToLower(method)+", namespace: default}}")
			hangs.Store(method)
			_, err := stage.Run(ctx, job)
			require.ErrorContains(t, err, "did not answer within 3s")
			require.False(t, errors.As(err, new(*stages.Failure)), "the engine must try again")

			result, err := stage.Run(ctx, job)
			must(t, err)
			require.Equal(t, "1 created", result.Summary)
		})
	}
}
