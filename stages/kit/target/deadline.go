package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// defaultRequestTimeout is a little above the 34 seconds that the API server gives a write, with all its webhooks.
const defaultRequestTimeout = 40 * time.Second

// ErrNoAnswer ends a request that has passed its deadline. Another try may succeed.
var ErrNoAnswer = errors.New("the API server did not answer")

// deadlineTransport gives each request but a watch a deadline of its own, which covers the response's body too.
// Otherwise one request that hangs would use up the time of a whole stage.
type deadlineTransport struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (d deadlineTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("watch") == "true" {
		return d.next.RoundTrip(request)
	}
	ctx, cancel := context.WithTimeoutCause(request.Context(), d.timeout, fmt.Errorf("%w within %s", ErrNoAnswer, d.timeout))
	response, err := d.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		defer cancel()
		return nil, orNoAnswer(ctx, err)
	}
	response.Body = deadlineBody{ReadCloser: response.Body, request: ctx, cancel: cancel}
	return response, nil
}

type deadlineBody struct {
	io.ReadCloser
	request context.Context
	cancel  context.CancelFunc
}

func (b deadlineBody) Read(into []byte) (int, error) {
	count, err := b.ReadCloser.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = orNoAnswer(b.request, err)
	}
	return count, err
}

func (b deadlineBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// orNoAnswer returns err, unless the request's own deadline has caused it.
func orNoAnswer(request context.Context, err error) error {
	if cause := context.Cause(request); errors.Is(cause, ErrNoAnswer) {
		return cause
	}
	return err
}
