package bus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// retryLimit is how long a call is retried. A leader election takes up to nine seconds.
	retryLimit = 30 * time.Second
	// firstAttemptTimeout is the timeout of the first attempt. A request to a leader that has gone is never answered.
	firstAttemptTimeout = 3 * time.Second
	retryPause          = 100 * time.Millisecond
)

// JetStream's error codes while it lacks a leader or a peer, or is overloaded.
const (
	codeClusterIncomplete jetstream.ErrorCode = 10004
	codeNoPeers           jetstream.ErrorCode = 10005
	codeClusterNotReady   jetstream.ErrorCode = 10008
	codeNotLeader         jetstream.ErrorCode = 10009
	codeStreamOffline     jetstream.ErrorCode = 10118
	codeConsumerOffline   jetstream.ErrorCode = 10119
	codeTooManyRequests   jetstream.ErrorCode = 10167
)

var (
	// ErrUnavailable means that JetStream has not answered for half a minute. A write may still have been stored.
	ErrUnavailable = errors.New("NATS is out of reach, or its JetStream is off or has no leader")
	// ErrForbidden means that the NATS user lacks a permission.
	ErrForbidden = nats.ErrPermissionViolation
)

// retry repeats a call through a reconnection or a leader election. The call must be idempotent.
func retry[T any](ctx context.Context, b *Bus, call func(context.Context) (T, error)) (T, error) {
	return retryWithTimeout(ctx, b, firstAttemptTimeout, call)
}

func retryWithTimeout[T any](ctx context.Context, b *Bus, timeout time.Duration, call func(context.Context) (T, error)) (result T, err error) {
	for began := time.Now(); ; {
		// Do not call while reconnecting: the client would buffer the request, and send it however late.
		err = nats.ErrConnectionReconnecting
		if !b.js.Conn().IsReconnecting() {
			try, cancel := context.WithTimeout(ctx, timeout)
			result, err = call(try)
			if try.Err() != nil {
				timeout += time.Second // the server may only be slow
			}
			cancel()
		}
		if !isTransient(err) || errors.Is(ctx.Err(), context.Canceled) {
			return result, err
		}
		if refusal := b.health.refusalSince(began); refusal != nil {
			return result, refusal
		}
		b.health.recordOutage()
		if time.Since(began) > retryLimit {
			return result, fmt.Errorf("%w (%s)", ErrUnavailable, err.Error())
		}
		if err := sleep(ctx, retryPause); err != nil {
			return result, err
		}
	}
}

// isTransient reports whether err comes from a lost connection, node or leader.
func isTransient(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch refusal.ErrorCode {
		case codeClusterIncomplete, codeNoPeers, codeClusterNotReady, codeNotLeader, codeStreamOffline, codeConsumerOffline, codeTooManyRequests:
			return true
		case 0: // Raft's own errors have no code
			return refusal.Code == http.StatusServiceUnavailable
		}
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse, jetstream.ErrAsyncPublishTimeout,
		nats.ErrConnectionReconnecting, nats.ErrDisconnected, nats.ErrReconnectBufExceeded, errStreamPending,
	}, func(cause error) bool { return errors.Is(err, cause) }) || isUnreachable(err)
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err()
}
