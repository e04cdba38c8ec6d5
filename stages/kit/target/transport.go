package target

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

// maxErrorBody bounds the body of an error that is read.
const maxErrorBody = 1 << 20

// redactingTransport masks a request's credential in an error response. A proxy may quote the credential, and the
// error goes into the status and the log.
type redactingTransport struct{ next http.RoundTripper }

func (g redactingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	_, credential, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if err != nil || response.StatusCode < http.StatusBadRequest || credential == "" {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	if err != nil {
		return nil, err
	}
	// The length stays, since protobuf records it.
	body = bytes.ReplaceAll(body, []byte(credential), bytes.Repeat([]byte("*"), len(credential)))
	masked := *response
	masked.Body = io.NopCloser(bytes.NewReader(body))
	return &masked, nil
}
