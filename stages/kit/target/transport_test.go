package target

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCredentialIsMaskedInErrorsOnly(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusOK:           "got Bearer sesame",
		http.StatusUnauthorized: "got Bearer ******",
		http.StatusBadGateway:   "got Bearer ******",
	} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(status)
				fmt.Fprint(w, "got ", r.Header.Get("Authorization"))
			}))
			defer server.Close()
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
			require.NoError(t, err)
			request.Header.Set("Authorization", "Bearer sesame")
			response, err := redactingTransport{server.Client().Transport}.RoundTrip(request)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.Equal(t, want, string(body))
		})
	}
}
