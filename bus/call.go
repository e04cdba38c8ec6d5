package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// The headers of a call's chunks.
const (
	// callHeader has the id of the call that a chunk belongs to.
	callHeader = "Sluice-Call"
	// moreHeader is on every chunk of a message but the last.
	moreHeader = "Sluice-More"
	// errorHeader ends a call with the server's error.
	errorHeader = "Sluice-Error"
)

const (
	// callChunkSize is small, so that a slow link can answer NATS pings between chunks.
	callChunkSize = 64 << 10
	// maxOpenCalls limits the unfinished calls on one subject.
	maxOpenCalls = 8
)

var (
	errEmptyChunk   = errors.New("a chunk is empty, but is not the last")
	errTooManyCalls = errors.New("too many calls were left unfinished")
)

// Call sends a request to the [Line.Answer] on subject, and returns the reply.
//
// The request and the reply may each have [MaxTransfer] bytes. Each chunk must be answered within
// chunkTimeout. The whole call must end by the deadline of ctx, or within an hour if ctx has none.
func (l *Line) Call(ctx context.Context, subject string, request []byte, chunkTimeout time.Duration) ([]byte, error) {
	call := &transfer{incomingName: "the reply", incomingLimit: l.maxSize}
	if err := call.setOutgoing("the request", request, l.maxSize); err != nil {
		return nil, err
	}
	ctx, cancel := l.withTransferDeadline(ctx)
	defer cancel()
	id := rand.Text()
	for {
		chunk := nextCallChunk(call)
		chunk.Subject = subject
		chunk.Header.Set(callHeader, id)
		response, err := l.sendChunk(ctx, chunk, chunkTimeout)
		if err != nil {
			return nil, err
		}
		if err := receiveCallChunk(call, response); err != nil {
			return nil, err
		}
		if !hasMore(chunk) && !hasMore(response) {
			return call.incoming, nil
		}
	}
}

func (l *Line) sendChunk(ctx context.Context, chunk *nats.Msg, timeout time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := l.conn.RequestMsgWithContext(ctx, chunk)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, ErrNoListener
	case err != nil:
		return nil, err
	case response.Header.Get(errorHeader) != "":
		return nil, errors.New(response.Header.Get(errorHeader))
	}
	return response, nil
}

func nextCallChunk(call *transfer) *nats.Msg {
	chunk := &nats.Msg{Header: nats.Header{}, Data: call.nextChunk(callChunkSize)}
	if call.hasUnsent() {
		chunk.Header.Set(moreHeader, "true")
	}
	return chunk
}

// receiveCallChunk refuses an empty chunk that announces more, since such chunks never reach the size limit.
func receiveCallChunk(call *transfer, chunk *nats.Msg) error {
	if hasMore(chunk) && len(chunk.Data) == 0 {
		return errEmptyChunk
	}
	return call.receive(chunk.Data)
}

func hasMore(chunk *nats.Msg) bool { return chunk.Header.Get(moreHeader) != "" }

// Answer serves the calls on subject, one at a time, until stop is called. A subject must have only
// one server. The text of handle's error is sent unencrypted.
//
// At most eight calls may be unfinished, and their requests may have [MaxTransfer] bytes in total.
// Answer never waits for a caller: an abandoned call is dropped at those limits, or by stop.
func (l *Line) Answer(subject string, handle func(request []byte) ([]byte, error)) (stop func(), err error) {
	server := &callServer{handle: handle, maxSize: l.maxSize, open: map[string]*openCall{}}
	return l.subscribe(subject, func(chunk *nats.Msg) {
		response, err := server.serve(chunk)
		if err != nil {
			response = &nats.Msg{Header: nats.Header{errorHeader: {err.Error()}}}
		}
		_ = chunk.RespondMsg(response) // without a response, the caller times out
	})
}

// callServer is the state of one [Line.Answer]. Only the subscription's goroutine uses it.
type callServer struct {
	handle  func(request []byte) ([]byte, error)
	maxSize int
	// open has the unfinished calls by id.
	open map[string]*openCall
}

// openCall is a call on the server. Its states are:
//
//   - receiving: chunks of the request arrive, and each gets an empty response.
//   - replying: the handler has run, and each message from the caller gets a chunk of the reply.
//
// The server forgets a call after the last chunk of its reply, or after an error.
type openCall struct {
	transfer
	replying bool
}

// serve returns the response to one chunk.
func (s *callServer) serve(chunk *nats.Msg) (*nats.Msg, error) {
	id := chunk.Header.Get(callHeader)
	call := s.open[id]
	delete(s.open, id)
	if call == nil {
		call = &openCall{transfer: transfer{incomingName: "the request", incomingLimit: s.maxSize}}
	}
	if !call.replying {
		if err := s.receive(call, chunk); err != nil {
			return nil, err
		}
	}
	response := nextCallChunk(&call.transfer)
	if call.replying && !call.hasUnsent() {
		return response, nil
	}
	s.open[id] = call
	if len(s.open) > maxOpenCalls || s.bufferedBytes() > s.maxSize {
		clear(s.open)
		return nil, errTooManyCalls
	}
	return response, nil
}

// receive adds a chunk to the call's request, and runs the handler after the last chunk.
func (s *callServer) receive(call *openCall, chunk *nats.Msg) error {
	if err := receiveCallChunk(&call.transfer, chunk); err != nil {
		return err
	}
	if hasMore(chunk) {
		return nil
	}
	reply, err := s.handle(call.incoming)
	if err != nil {
		return err
	}
	call.incoming = nil
	call.replying = true
	return call.setOutgoing("the reply", reply, s.maxSize)
}

func (s *callServer) bufferedBytes() int {
	total := 0
	for _, call := range s.open {
		total += len(call.incoming)
	}
	return total
}
