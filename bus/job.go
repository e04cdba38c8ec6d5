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

const (
	// jobChunkSize is the most that one read returns.
	jobChunkSize = 512 << 10
	// offerInterval is the pause after an offer that had no listener.
	offerInterval = 250 * time.Millisecond
)

// OfferJob gives a request to one of the processes that listen on ROOT.jobs, and returns the reply.
//
// The offer's body is the job's subject. The process asks JOB.read for the bytes from an offset, and
// sends chunks to JOB.write. An empty message ends each direction. That needs no headers, so the
// process can be a short script.
//
// The request may have [MaxTransfer] bytes, and the reply maxReply bytes. The job must end by the
// deadline of ctx, or within an hour if ctx has none. If no process has listened by then, the error
// is [ErrNoListener].
func (l *Line) OfferJob(ctx context.Context, root string, request []byte, maxReply int) ([]byte, error) {
	job := &transfer{incomingName: "its reply", incomingLimit: min(maxReply, l.maxSize)}
	if err := job.setOutgoing("the request", request, l.maxSize); err != nil {
		return nil, err
	}
	ctx, cancel := l.withTransferDeadline(ctx)
	defer cancel()
	subject := root + ".job." + rand.Text()
	messages, err := l.conn.SubscribeSync(subject + ".*")
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", subject, err)
	}
	defer func() { _ = messages.Unsubscribe() }()
	for {
		// If no process listens, the NATS server sends "no responders" to the reply subject.
		if err := l.conn.PublishRequest(root+".jobs", subject+".offer", []byte(subject)); err != nil {
			return nil, err
		}
		err := l.serveJob(ctx, job, messages)
		if err == nil {
			return job.incoming, nil
		}
		if !errors.Is(err, nats.ErrNoResponders) {
			return nil, err
		}
		// Stop early, or the deadline could hide the "no responders" of the last offer.
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < 2*offerInterval {
			return nil, ErrNoListener
		}
		if err := sleep(ctx, offerInterval); err != nil {
			return nil, ErrNoListener
		}
	}
}

// serveJob answers reads and writes until the reply is complete.
func (l *Line) serveJob(ctx context.Context, job *transfer, messages *nats.Subscription) error {
	chunkSize := min(jobChunkSize, int(l.conn.MaxPayload()))
	for {
		msg, err := messages.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		switch verb := msg.Subject[strings.LastIndex(msg.Subject, ".")+1:]; verb {
		case "read":
			offset, err := strconv.Atoi(string(msg.Data))
			if err != nil || !job.isOffset(offset) {
				return fmt.Errorf("a read must say how many of the request's %d bytes it has, in digits", len(job.outgoing))
			}
			_ = msg.Respond(job.chunkAt(offset, chunkSize)) // without a response, the process retries or gives up
		case "write":
			if err := job.receive(msg.Data); err != nil {
				return err
			}
			_ = msg.Respond(nil) // fails for a plain publish, which wants no response
			if len(msg.Data) == 0 {
				return nil
			}
		}
	}
}
