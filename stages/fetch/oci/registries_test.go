package oci_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/sourcespec"
	"github.com/sluice-gitops/sluice/test/kit/fetchtest"
	"github.com/sluice-gitops/sluice/test/kit/loopback"
	"github.com/sluice-gitops/sluice/test/kit/registry"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// inFrontOf returns a source for a TLS door to a registry, at which intercept may answer first.
func inFrontOf(t *testing.T, backend *registry.Registry, intercept func(http.ResponseWriter, *http.Request) bool) sourcespec.Source {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend.Admin})
	door := loopback.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}), true, nil)
	t.Cleanup(door.Close)
	spec := sourcev1.OCIRepositorySpec{URL: "oci://" + door.Address() + "/team/app", Reference: &fetchtest.OCIRef{SemVer: "*"}, Insecure: true}
	return sourcespec.Source{OCI: &sourcespec.OCI{Namespace: "team", Spec: spec}}
}

func TestWhatRegistriesAnswer(t *testing.T) {
	backend := fetchtest.StartRegistry(t, registry.Options{})
	pushVersion(t, backend, "1.0.0")
	pushVersion(t, backend, "2.0.0")
	paged := func(endless bool) sourcespec.Source {
		return inFrontOf(t, backend, func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.HasSuffix(r.URL.Path, "/tags/list") {
				return false
			}
			tag := "2.0.0"
			if endless || !r.URL.Query().Has("last") {
				tag = "1.0.0"
				w.Header().Set("Link", `</v2/team/app/tags/list?last=1.0.0>; rel="next"`)
			}
			fmt.Fprintf(w, `{"tags": [%q]}`, tag)
			return true
		})
	}
	t.Run("tags in pages, over TLS that is not checked", func(t *testing.T) {
		require.Equal(t, "2.0.0", fetchtest.New().Fetch(t, paged(false)).Files["version"])
	})
	t.Run("tags in pages with no link", func(t *testing.T) {
		for _, honoursLast := range []bool{true, false} {
			source := inFrontOf(t, backend, func(w http.ResponseWriter, r *http.Request) bool {
				if !strings.HasSuffix(r.URL.Path, "/tags/list") {
					return false
				}
				size, _ := strconv.Atoi(r.URL.Query().Get("n"))
				tags := slices.Repeat([]string{"1.0.0"}, size)
				if honoursLast && r.URL.Query().Get("last") == "1.0.0" {
					tags = []string{"2.0.0"}
				}
				return json.NewEncoder(w).Encode(map[string][]string{"tags": tags}) == nil
			})
			require.Equal(t, map[bool]string{true: "2.0.0", false: "1.0.0"}[honoursLast], fetchtest.New().Fetch(t, source).Files["version"])
		}
	})
	t.Run("spec.timeout bounds a pause, and not the pull", func(t *testing.T) {
		const timeout = 2 * time.Second
		source := inFrontOf(t, backend, func(_ http.ResponseWriter, r *http.Request) bool {
			time.Sleep(timeout / 3) // a slow server, for each of five requests
			return false
		})
		source.OCI.Spec.Timeout = &metav1.Duration{Duration: timeout}
		require.Equal(t, "2.0.0", fetchtest.New().Fetch(t, source).Files["version"])

		source = inFrontOf(t, backend, func(_ http.ResponseWriter, r *http.Request) bool {
			<-r.Context().Done()
			return true
		})
		source.OCI.Spec.Timeout = &metav1.Duration{Duration: 50 * time.Millisecond}
		_, err := fetchtest.New().Try(t, source)
		require.ErrorContains(t, err, "no answer within spec.timeout (50ms)")
	})
	t.Run("pages without end", func(t *testing.T) { fetchtest.New().Refused(t, paged(true), "ReadOperationFailed", "over 1000 pages") })
	t.Run("a refusal to list referrers is no signature", func(t *testing.T) {
		suite.NeedsPrograms(t)
		key, err := registry.NewKey(t.Context(), t.TempDir())
		require.NoError(t, err)
		f, source := fetchtest.New(), inFrontOf(t, backend, func(w http.ResponseWriter, r *http.Request) bool {
			refused := strings.Contains(r.URL.Path, "/referrers/")
			if refused {
				w.WriteHeader(http.StatusForbidden)
			}
			return refused
		})
		source.OCI.Spec.Verify = &sourcev1.OCIRepositoryVerification{SecretRef: f.AddSecret("keys", map[string]string{"cosign.pub": key.Public})}
		f.Refused(t, source, "VerificationError", "no trusted key")
	})
	t.Run("too many requests", func(t *testing.T) {
		var downloads atomic.Int32
		fetchtest.New().Refused(t, inFrontOf(t, backend, func(w http.ResponseWriter, r *http.Request) bool {
			throttled := strings.Contains(r.URL.Path, "/manifests/")
			if throttled && r.Method == http.MethodGet {
				downloads.Add(1)
			}
			if throttled {
				w.WriteHeader(http.StatusTooManyRequests)
			}
			return throttled
		}), "OCIArtifactPullFailed", "429")
		require.Zero(t, downloads.Load())
	})
}
