package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Depth is the unfinished work of one stage.
type Depth struct {
	// Waiting counts the jobs that no worker has taken.
	Waiting uint64
	// InFlight counts the jobs that a worker holds, or has given back for a retry.
	InFlight uint64
}

// Depth measures the queue of stage, whether or not it has ever had a worker.
func (b *Bus) Depth(ctx context.Context, stage string) (Depth, error) {
	consumer, err := b.js.Consumer(ctx, eventStream, consumerOf(stage))
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return b.unopenedDepth(ctx, stage)
	}
	if err != nil {
		return Depth{}, fmt.Errorf("measuring the queue of %s: %w", stage, err)
	}
	info := consumer.CachedInfo()
	return Depth{Waiting: info.NumPending, InFlight: uint64(info.NumAckPending)}, nil
}

// unopenedDepth counts what the stage's first worker will find: one event for each subject.
func (b *Bus) unopenedDepth(ctx context.Context, stage string) (Depth, error) {
	subjects, err := b.events.subjects(ctx, Subject(Key{}, "", stage))
	if err != nil {
		return Depth{}, fmt.Errorf("measuring the queue of %s: %w", stage, err)
	}
	return Depth{Waiting: uint64(len(subjects))}, nil
}
