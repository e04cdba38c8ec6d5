package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// pullWait is the timeout of a pull. A restarted server forgets pulls, so the worker must repeat them.
const pullWait = 5 * time.Second

// Queue is the events that are work for one stage. All workers of the stage share it.
type Queue interface {
	// Take waits for the next delivery.
	Take(ctx context.Context) (*Delivery, error)
	// Peek returns the first job at or after the sequence from, or [ErrNotFound]. It stays in the queue.
	Peek(ctx context.Context, from uint64) (Job, error)
	// Reached returns the highest sequence that has been delivered to any worker.
	Reached(ctx context.Context) (uint64, error)

	// Note returns the state that workers share about a job, or [ErrNoEntry].
	Note(ctx context.Context, name string) (Entry, error)
	// SetNote replaces one revision of a note, or creates the note if revision is 0. It returns
	// [ErrConflict] if the note has changed.
	SetNote(ctx context.Context, name string, value []byte, revision uint64) error
	// NoteBusy shows that the stage has a worker which asks for no job, since it has no room for one.
	NoteBusy(ctx context.Context) error
}

// consumerQueue is a [Queue] in JetStream.
type consumerQueue struct {
	bus      *Bus
	config   jetstream.ConsumerConfig
	consumer jetstream.Consumer
	notes    *bucket
}

// Job is an event that is work for a stage.
type Job struct {
	Message
	// Tenant is the object's namespace, escaped as in the subject.
	Tenant string
}

// Queue opens the durable consumer of stage. A delivery that is neither
// settled nor extended within lease goes to another worker.
func (b *Bus) Queue(ctx context.Context, stage string, lease time.Duration) (Queue, error) {
	config := jetstream.ConsumerConfig{
		Durable:       consumerOf(stage),
		FilterSubject: Subject(Key{}, "", stage),
		// Only an object's newest event can be work, so the history in a restored log is not delivered again.
		DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       lease,
		MaxAckPending: -1, // workers bound their own concurrency
	}
	consumer, err := b.openConsumer(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("opening the queue of %s: %w", stage, explainLimit(err))
	}
	notes, err := b.openNotes(ctx)
	if err != nil {
		return nil, err
	}
	return &consumerQueue{bus: b, config: config, consumer: consumer, notes: notes}, nil
}

func consumerOf(stage string) string { return "stage-" + token(stage) }

func (b *Bus) openConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	return retry(ctx, b, func(ctx context.Context) (jetstream.Consumer, error) {
		existing, err := b.js.Consumer(ctx, eventStream, config.Durable)
		switch {
		case errors.Is(err, jetstream.ErrConsumerNotFound):
		case err != nil || existing.CachedInfo().Config.AckWait == config.AckWait:
			return existing, err
		default:
			config.DeliverPolicy = existing.CachedInfo().Config.DeliverPolicy // it cannot be changed
		}
		return b.js.CreateOrUpdateConsumer(ctx, eventStream, config)
	})
}

// Take pulls one job at a time, so that no job waits in a busy worker's buffer while another worker is idle.
func (q *consumerQueue) Take(ctx context.Context) (*Delivery, error) {
	for ctx.Err() == nil {
		pull, cancel := context.WithTimeout(ctx, pullWait)
		msg, err := q.consumer.Next(jetstream.FetchContext(pull))
		cancel()
		if errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			continue
		}
		if errors.Is(err, jetstream.ErrConsumerDeleted) || errors.Is(err, nats.ErrNoResponders) {
			_, reopening := q.bus.openConsumer(ctx, q.config) // someone may have removed it
			err = errors.Join(err, reopening)
		}
		if err != nil {
			return nil, err
		}
		metadata, err := msg.Metadata()
		if err != nil {
			return nil, err
		}
		return &Delivery{
			Job:     Job{Message{metadata.Sequence.Stream, msg.Data()}, namespaceIn(msg.Subject())},
			Behind:  metadata.NumPending,
			Attempt: int(metadata.NumDelivered),
			msg:     msg,
		}, nil
	}
	return nil, ctx.Err()
}

func (q *consumerQueue) Peek(ctx context.Context, from uint64) (Job, error) {
	if match, isSure := q.bus.searchTail(q.config.FilterSubject, from); isSure {
		if match.Sequence == 0 {
			return Job{}, ErrNotFound
		}
		return Job{match.Message, namespaceIn(match.Name)}, nil
	}
	raw, err := q.bus.events.next(ctx, q.config.FilterSubject, from)
	message, err := stored(raw, err)
	if err != nil {
		return Job{}, err
	}
	return Job{message, namespaceIn(raw.Subject)}, nil
}

func (q *consumerQueue) Reached(ctx context.Context) (uint64, error) {
	return retry(ctx, q.bus, func(ctx context.Context) (uint64, error) {
		fresh, err := q.bus.js.Consumer(ctx, eventStream, q.config.Durable)
		if err != nil {
			return 0, err
		}
		return fresh.CachedInfo().Delivered.Stream, nil
	})
}

// Delivery is an event that one worker holds.
type Delivery struct {
	Job
	// Attempt counts deliveries from 1, including those that reached no worker.
	Attempt int
	// Behind counts the undelivered jobs behind this one.
	Behind uint64
	msg    acknowledger
}

// acknowledger is the part of [jetstream.Msg] that settles a delivery.
type acknowledger interface {
	InProgress() error
	Ack() error
	NakWithDelay(delay time.Duration) error
}

// Extend renews the lease.
func (d *Delivery) Extend() error { return d.msg.InProgress() }

// Done takes the event off the queue.
func (d *Delivery) Done() error { return d.msg.Ack() }

// Retry gives the event back, to be delivered again after delay.
func (d *Delivery) Retry(delay time.Duration) error { return d.msg.NakWithDelay(delay) }
