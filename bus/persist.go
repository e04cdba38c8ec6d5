package bus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// patience is how long one call is repeated. An election takes up to nine seconds.
	patience = 30 * time.Second
	// firstTry is how long an answer is first waited for: a request to a leader that has gone gets none.
	firstTry   = 3 * time.Second
	retryPause = 100 * time.Millisecond
)

// JetStream's answers while it lacks a leader or a peer, or is overloaded.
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
	// ErrUnavailable means that JetStream has not answered for half a minute. A write may have landed.
	ErrUnavailable = errors.New("NATS is out of reach, or its JetStream is off or has no leader")
	// ErrForbidden means that the NATS user lacks a permission.
	ErrForbidden = nats.ErrPermissionViolation
)

// weather is what has lately gone wrong on a connection.
type weather struct {
	mutex             sync.Mutex
	troubled, refused time.Time
	refusal           error
}

func (w *weather) noteTrouble() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.troubled = time.Now()
}

func (w *weather) noteRefusal(err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.refused, w.refusal = time.Now(), err
}

// refusalSince explains a silence: a server drops a forbidden request, and says so apart from it.
func (w *weather) refusalSince(moment time.Time) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.refused.Before(moment) {
		return nil
	}
	return w.refusal
}

// TroubledSince reports whether NATS has been out of reach, or has left a call unanswered, since moment.
func (b *Bus) TroubledSince(moment time.Time) bool {
	if !b.Connected() {
		return true
	}
	b.weather.mutex.Lock()
	defer b.weather.mutex.Unlock()
	return b.weather.troubled.After(moment)
}

// persist repeats a call through a reconnection or an election. It must do no harm to make it twice.
func persist[T any](ctx context.Context, b *Bus, call func(context.Context) (T, error)) (T, error) {
	return persistFor(ctx, b, firstTry, call)
}

func persistFor[T any](ctx context.Context, b *Bus, timeout time.Duration, call func(context.Context) (T, error)) (result T, err error) {
	for began := time.Now(); ; {
		// The client would keep a request until it has a server again, however late that is.
		if err = nats.ErrConnectionReconnecting; !b.js.Conn().IsReconnecting() {
			try, cancel := context.WithTimeout(ctx, timeout)
			result, err = call(try)
			if try.Err() != nil {
				timeout += time.Second // the server may only be slow
			}
			cancel()
		}
		if !passing(err) || errors.Is(ctx.Err(), context.Canceled) {
			return result, err
		}
		if refusal := b.weather.refusalSince(began); refusal != nil {
			return result, refusal
		}
		b.weather.noteTrouble()
		if time.Since(began) > patience {
			return result, fmt.Errorf("%w (%s)", ErrUnavailable, err.Error())
		}
		if err := sleep(ctx, retryPause); err != nil {
			return result, err
		}
	}
}

// passing reports whether err comes of a lost connection, node or leader.
func passing(err error) bool {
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
		nats.ErrConnectionReconnecting, nats.ErrDisconnected, nats.ErrReconnectBufExceeded, errUnsettled,
	}, func(cause error) bool { return errors.Is(err, cause) }) || unreachable(err)
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err()
}
