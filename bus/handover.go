package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const largestPiece = 512 << 10

// offerAgain is the pause after an offer that no one heard.
const offerAgain = 250 * time.Millisecond

// handover is a job on its way to another program and back. Unlike a [Line.Call]
// it needs no headers and no state on the other side, which may be a short script.
type handover struct {
	request, reply []byte
	limit, piece   int
}

// HandOver announces a job on ROOT.jobs, to one of those who listen, and returns
// a reply of limit bytes at most. The announcement is the job's subject. The taker
// asks JOB.read for the bytes from an offset on, and sends pieces to JOB.write; an
// empty message ends either. If no one has listened when ctx ends, the error is [ErrNoListener].
func (l *Line) HandOver(ctx context.Context, root string, request []byte, limit int) ([]byte, error) {
	job := root + ".job." + rand.Text()
	messages, err := l.conn.SubscribeSync(job + ".*")
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", job, err)
	}
	defer func() { _ = messages.Unsubscribe() }()
	h := &handover{request: request, limit: limit}
	for {
		// The server itself replies if no one listens.
		if err := l.conn.PublishRequest(root+".jobs", job+".offer", []byte(job)); err != nil {
			return nil, err
		}
		h.piece = min(largestPiece, int(l.conn.MaxPayload()))
		if err := h.serve(ctx, messages); !errors.Is(err, nats.ErrNoResponders) {
			return h.reply, err
		}
		// The last offer is made early enough for the server's answer to come in time.
		if deadline, ends := ctx.Deadline(); ends && time.Until(deadline) < 2*offerAgain {
			return nil, ErrNoListener
		}
		select {
		case <-ctx.Done():
			return nil, ErrNoListener
		case <-time.After(offerAgain):
		}
	}
}

func (h *handover) serve(ctx context.Context, messages *nats.Subscription) error {
	for {
		msg, err := messages.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		switch verb := msg.Subject[strings.LastIndex(msg.Subject, ".")+1:]; verb {
		case "read":
			offset, err := strconv.Atoi(string(msg.Data))
			if err != nil || offset < 0 || offset > len(h.request) {
				return fmt.Errorf("a read must say how many of the request's %d bytes it has, in digits", len(h.request))
			}
			_ = msg.Respond(h.request[offset:min(offset+h.piece, len(h.request))]) // one who hears nothing asks again, or gives up
		case "write":
			if h.reply = append(h.reply, msg.Data...); len(h.reply) > h.limit {
				return fmt.Errorf("its reply is over the limit of %d MiB", h.limit>>20)
			}
			if _ = msg.Respond(nil); len(msg.Data) == 0 { // a plain publish wants no answer
				return nil
			}
		}
	}
}
