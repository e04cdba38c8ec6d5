package bus

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// ErrNoListener means that a subject has no subscriber.
var ErrNoListener = errors.New("the subject has no listener")

// Line is a NATS connection for messages that are not stored.
type Line struct {
	conn *nats.Conn
	// maxSize limits each message of a transfer, and maxTime a whole transfer.
	maxSize int
	maxTime time.Duration
}

func newLine(conn *nats.Conn) *Line {
	return &Line{conn: conn, maxSize: MaxTransfer, maxTime: maxTransferTime}
}

// Line returns b's connection, which is closed with b.
func (b *Bus) Line() *Line { return newLine(b.js.Conn()) }

// Dial connects without JetStream, and keeps trying while the servers are unreachable. Replies arrive
// on subjects below inbox.
func Dial(url, inbox string, options ...Option) (*Line, error) {
	if err := checkURLs(url); err != nil {
		return nil, err
	}
	clientOptions := newSettings(options).externalOptions(&connHealth{})
	clientOptions = append(clientOptions, nats.CustomInboxPrefix(inbox), nats.RetryOnFailedConnect(true))
	conn, err := nats.Connect(url, clientOptions...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return newLine(conn), nil
}

// Close closes a line that came from [Dial].
func (l *Line) Close() { l.conn.Close() }

// ConnErr returns why the line is down, or nil.
func (l *Line) ConnErr() error {
	if l.conn.IsConnected() {
		return nil
	}
	return errors.Join(errors.New("NATS is out of reach"), l.conn.LastError())
}

// Token escapes text for use as one token of a subject.
func Token(text string) string { return token(text) }

// Send publishes a small message, which is lost if the subject has no subscriber.
func (l *Line) Send(subject string, data []byte) error { return l.conn.Publish(subject, data) }

// Listen calls handle with messages on subject until stop is called. Each message goes to only one listener.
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
