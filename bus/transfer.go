package bus

import (
	"context"
	"fmt"
	"time"
)

// A message that may not fit in one NATS message travels in chunks. Each chunk is a NATS request, so
// a chunk is sent only after the previous one has been acknowledged.
//
// [transfer] does the chunking and enforces the limits. It has two framings, because each is spoken
// by programs that are upgraded separately from this one:
//
//   - call.go marks chunks with headers, for agents.
//   - job.go uses subjects and offsets, for plug-in processes. docs/guides/plugins.md documents it.
const (
	// MaxTransfer is the largest request or reply, in bytes.
	MaxTransfer = 512 << 20
	// maxTransferTime limits a whole exchange if its context has no deadline.
	maxTransferTime = time.Hour
)

// transfer is one side of an exchange: a message to send and a message to receive.
type transfer struct {
	outgoing []byte
	// sent is how many bytes nextChunk has returned.
	sent int

	incoming []byte
	// incomingName is what errors call the incoming message, and incomingLimit is its largest size.
	incomingName  string
	incomingLimit int
}

// setOutgoing sets the message to send, unless it is larger than limit. Errors call the message name.
func (t *transfer) setOutgoing(name string, message []byte, limit int) error {
	if len(message) > limit {
		return errOverLimit(name, limit)
	}
	t.outgoing = message
	return nil
}

// isOffset reports whether a chunk of the outgoing message can start at offset.
func (t *transfer) isOffset(offset int) bool { return 0 <= offset && offset <= len(t.outgoing) }

// chunkAt returns up to size bytes of the outgoing message. The chunk is empty at the message's end.
func (t *transfer) chunkAt(offset, size int) []byte {
	return t.outgoing[offset:min(offset+size, len(t.outgoing))]
}

// nextChunk returns the chunk after the one that it last returned.
func (t *transfer) nextChunk(size int) []byte {
	chunk := t.chunkAt(t.sent, size)
	t.sent += len(chunk)
	return chunk
}

func (t *transfer) hasUnsent() bool { return t.sent < len(t.outgoing) }

// receive appends a chunk to the incoming message, unless the message would exceed its limit.
func (t *transfer) receive(chunk []byte) error {
	if len(t.incoming)+len(chunk) > t.incomingLimit {
		return errOverLimit(t.incomingName, t.incomingLimit)
	}
	t.incoming = append(t.incoming, chunk...)
	return nil
}

func errOverLimit(name string, limit int) error {
	return fmt.Errorf("%s is over the limit of %d MiB", name, limit>>20)
}

// withTransferDeadline gives ctx the line's time limit, unless ctx has a deadline of its own.
func (l *Line) withTransferDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, hasDeadline := ctx.Deadline(); hasDeadline {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, l.maxTime)
}
