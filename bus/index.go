package bus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	indexStream = "SLUICE_INDEX"
	indexRoot   = "sluice.index."
)

// Index is a stream of data that is derived from the log. Its methods take subjects and filters
// without the root prefix.
type Index struct{ stream *stream }

// IndexMessage is an entry of the index.
type IndexMessage struct {
	Message
	Subject string
}

// Index opens the index. If the index is missing, it is created with the log's storage and replicas.
func (b *Bus) Index(ctx context.Context) (*Index, error) {
	stream, err := b.open(ctx, indexStream, func(ctx context.Context) error {
		log := b.events.CachedInfo().Config
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: indexStream, Subjects: []string{indexRoot + ">"},
			Storage: log.Storage, Replicas: log.Replicas, Discard: jetstream.DiscardNew, AllowRollup: true,
			AllowDirect: !b.clustered(), Compression: jetstream.S2Compression,
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("opening the index: %w", err)
	}
	return &Index{stream: stream}, nil
}

// Age returns when the event stream was created, and its last sequence.
func (b *Bus) Age(ctx context.Context) (created time.Time, last uint64, err error) {
	info, err := b.events.info(ctx)
	if err != nil {
		return created, 0, fmt.Errorf("reading the log: %w", err)
	}
	return info.Created, info.State.LastSeq, nil
}

// Append adds an entry, if the subject's last entry has the sequence after (0 for none). With replace,
// it also removes the subject's earlier entries.
func (i *Index) Append(ctx context.Context, subject string, after uint64, data []byte, replace bool) (uint64, error) {
	if err := i.stream.bus.admit(len(data)); err != nil {
		return 0, fmt.Errorf("writing to the index: %w", err)
	}
	sequence, err := i.stream.writeOnce(ctx, indexRoot+subject, after, data, func(ctx context.Context) (uint64, error) {
		message := &nats.Msg{Subject: indexRoot + subject, Data: data, Header: nats.Header{}}
		if replace {
			message.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
		}
		return acknowledged(i.stream.bus.js.PublishMsg(ctx, message, jetstream.WithExpectLastSequencePerSubject(after)))
	})
	if err != nil && !errors.Is(err, ErrConflict) {
		err = fmt.Errorf("writing to the index: %w", err)
	}
	return sequence, err
}

// Last returns the newest entry that matches filter, or [ErrNotFound].
func (i *Index) Last(ctx context.Context, filter string) (IndexMessage, error) {
	return indexed(i.stream.last(ctx, indexRoot+filter))
}

// Next returns the first entry at or after the sequence from that matches filter, or [ErrNotFound].
func (i *Index) Next(ctx context.Context, filter string, from uint64) (IndexMessage, error) {
	return indexed(i.stream.next(ctx, indexRoot+filter, max(from, 1)))
}

func indexed(raw *jetstream.RawStreamMsg, err error) (IndexMessage, error) {
	message, err := stored(raw, err)
	if err != nil {
		return IndexMessage{}, err
	}
	return IndexMessage{Message: message, Subject: raw.Subject[len(indexRoot):]}, nil
}

// Subjects lists the subjects that match filter and have an entry.
func (i *Index) Subjects(ctx context.Context, filter string) ([]string, error) {
	counts, err := i.stream.subjects(ctx, indexRoot+filter)
	if err != nil {
		return nil, fmt.Errorf("reading the index: %w", err)
	}
	subjects := slices.Sorted(maps.Keys(counts))
	for n, subject := range subjects {
		subjects[n] = subject[len(indexRoot):]
	}
	return subjects, nil
}

// Drop removes the entries that match filter and come before the sequence end.
func (i *Index) Drop(ctx context.Context, filter string, end uint64) error {
	if end <= 1 { // to JetStream, 0 means all
		return nil
	}
	return i.stream.purge(ctx, indexRoot+filter, end)
}
