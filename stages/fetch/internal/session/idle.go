package session

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxTransfer ends the transfer from a server that sends just enough never to be idle.
const maxTransfer = 30 * time.Minute

// WithIdleTimeout is like [Session.WithSpecTimeout], but the time starts again with all that the returned transport receives.
func (s *Session) WithIdleTimeout(ctx context.Context, setting *metav1.Duration, base http.RoundTripper) (context.Context, http.RoundTripper) {
	timeout := specTimeout(setting)
	ctx, cancel := context.WithCancelCause(s.WithTimeout(ctx, max(timeout, maxTransfer), "the time for a transfer"))
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no answer within spec.timeout (%s)", timeout)) })
	s.OnClose(func() { timer.Stop() })
	return ctx, progressTransport{base, func() { timer.Reset(timeout) }}
}

// progressTransport calls onProgress whenever a part of a successful response arrives.
type progressTransport struct {
	http.RoundTripper
	onProgress func()
}

func (t progressTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil && response.StatusCode < http.StatusBadRequest {
		t.onProgress()
		response.Body = progressReader{response.Body, t.onProgress}
	}
	return response, err
}

type progressReader struct {
	io.ReadCloser
	onProgress func()
}

func (r progressReader) Read(buffer []byte) (int, error) {
	size, err := r.ReadCloser.Read(buffer)
	if size > 0 {
		r.onProgress()
	}
	return size, err
}
