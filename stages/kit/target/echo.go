package target

import (
	"bytes"
	"io"
	"net/http"
	"strings"
)

// maxRefusal bounds the body of an error that is read.
const maxRefusal = 1 << 20

// echoGuard takes a request's credential out of the error that answers it. A
// proxy may quote it, and the error goes into the status and the log.
type echoGuard struct{ next http.RoundTripper }

func (g echoGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := g.next.RoundTrip(request)
	_, credential, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if err != nil || response.StatusCode < http.StatusBadRequest || credential == "" {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	if err != nil {
		return nil, err
	}
	// The length stays, since protobuf records it.
	body = bytes.ReplaceAll(body, []byte(credential), bytes.Repeat([]byte("*"), len(credential)))
	masked := *response
	masked.Body = io.NopCloser(bytes.NewReader(body))
	return &masked, nil
}
