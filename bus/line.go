package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// A call's request and reply travel in chunks, each a request of its own. These headers tie them together.
const (
	callHeader  = "Sluice-Call"
	moreHeader  = "Sluice-More"
	errorHeader = "Sluice-Error"

	// callChunk is small, so that a slow link still answers pings between two.
	callChunk = 64 << 10
	// MaxCall bounds a request, and a reply.
	MaxCall = 512 << 20
	// maxOpenCalls bounds the calls to one subject that are halfway through.
	maxOpenCalls = 8
)

// ErrNoListener means that no one answers on a subject.
var ErrNoListener = errors.New("no one is listening")

// Line is a connection to NATS for messages that are not kept.
type Line struct{ conn *nats.Conn }

// Line returns b's connection. It ends with b.
func (b *Bus) Line() *Line { return &Line{b.js.Conn()} }

// Dial connects without JetStream, and keeps trying while the servers are out of
// reach. All that it subscribes to by itself is below the subject inbox.
func Dial(url, inbox string, options ...Option) (*Line, error) {
	if err := checkURLs(url); err != nil {
		return nil, err
	}
	conn, err := nats.Connect(url, append(newSettings(options).outside(&weather{}), nats.CustomInboxPrefix(inbox), nats.RetryOnFailedConnect(true))...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return &Line{conn}, nil
}

// Close ends a line from [Dial].
func (l *Line) Close() { l.conn.Close() }

// Trouble returns why the line is down, or nil.
func (l *Line) Trouble() error {
	if l.conn.IsConnected() {
		return nil
	}
	return errors.Join(errors.New("NATS is out of reach"), l.conn.LastError())
}

// Token returns text as one part of a subject.
func Token(text string) string { return token(text) }

// Send publishes a small message, which is lost if no one listens.
func (l *Line) Send(subject string, data []byte) error { return l.conn.Publish(subject, data) }

// Listen hands each message of subject to one of those who listen, until stop is called.
func (l *Line) Listen(subject string, handle func([]byte)) (stop func(), err error) {
	return l.subscribe(subject, func(msg *nats.Msg) { handle(msg.Data) })
}

func (l *Line) subscribe(subject string, handle nats.MsgHandler) (stop func(), err error) {
	subscription, err := l.conn.QueueSubscribe(subject, "sluice", handle)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", subject, err)
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}

// Call sends a request of any size to the one who answers on subject, and returns the reply.
// It gives up when one chunk gets no answer within patience, however long all of them take.
func (l *Line) Call(ctx context.Context, subject string, request []byte, patience time.Duration) (reply []byte, err error) {
	for id, more := rand.Text(), true; more; {
		var msg *nats.Msg
		msg, request = nextChunk(request)
		msg.Subject = subject
		msg.Header.Set(callHeader, id)
		waiting, cancel := context.WithTimeout(ctx, patience)
		answer, err := l.conn.RequestMsgWithContext(waiting, msg)
		cancel()
		switch {
		case errors.Is(err, nats.ErrNoResponders):
			return nil, ErrNoListener
		case err != nil:
			return nil, err
		case answer.Header.Get(errorHeader) != "":
			return nil, errors.New(answer.Header.Get(errorHeader))
		}
		reply, more = append(reply, answer.Data...), hasMore(msg) || hasMore(answer)
	}
	return reply, nil
}

func nextChunk(data []byte) (msg *nats.Msg, rest []byte) {
	size := min(len(data), callChunk)
	msg = &nats.Msg{Header: nats.Header{}, Data: data[:size]}
	if size < len(data) {
		msg.Header.Set(moreHeader, "true")
	}
	return msg, data[size:]
}

func hasMore(msg *nats.Msg) bool { return msg.Header.Get(moreHeader) != "" }

// exchange is a call that is halfway through.
type exchange struct {
	request, reply []byte
	answered       bool
}

// Answer replies to the calls on subject, one at a time, until stop is called.
// It must be the only one to do so. The text of handle's error travels in the clear.
func (l *Line) Answer(subject string, handle func(request []byte) ([]byte, error)) (stop func(), err error) {
	open := map[string]*exchange{}
	return l.subscribe(subject, func(msg *nats.Msg) {
		id := msg.Header.Get(callHeader)
		call := open[id]
		if delete(open, id); call == nil {
			call = &exchange{}
		}
		answer, err := call.take(msg, handle)
		if unfinished := !call.answered || len(call.reply) > 0; err == nil && unfinished {
			if open[id] = call; len(open) > maxOpenCalls {
				clear(open)
				err = errors.New("too many calls were left unfinished")
			}
		}
		if err != nil {
			answer = &nats.Msg{Header: nats.Header{errorHeader: {err.Error()}}}
		}
		_ = msg.RespondMsg(answer) // a caller that hears nothing gives up
	})
}

func (e *exchange) take(msg *nats.Msg, handle func([]byte) ([]byte, error)) (answer *nats.Msg, err error) {
	if !e.answered {
		if e.request = append(e.request, msg.Data...); len(e.request) > MaxCall {
			return nil, fmt.Errorf("a request may have %d MiB at most", MaxCall>>20)
		}
		if hasMore(msg) {
			return &nats.Msg{}, nil
		}
		e.answered = true
		e.reply, err = handle(e.request)
	}
	answer, e.reply = nextChunk(e.reply)
	return answer, err
}
