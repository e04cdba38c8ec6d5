// Package bus is Sluice's use of NATS: the connection, the embedded server, and
// the streams, subjects and consumers. It does not look inside messages.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The names of what Sluice creates in JetStream.
const (
	eventStream   = "SLUICE_EVENTS"
	payloadBucket = "sluice-payloads"
	largeBucket   = "sluice-large"
)

// leastMaxPayload has room for a body of 512 KiB and its envelope.
const leastMaxPayload = 576 << 10

// reportEvery is how often a process says that it still waits for NATS.
const reportEvery = 10 * time.Second

// Bus is a connection to a JetStream that has Sluice's streams.
type Bus struct {
	// Payloads holds the envelope of every payload, and Large the bodies that
	// do not fit in a message. On a cluster, their own reads may be stale:
	// use [Bus.Payload] and [Bus.ReadLarge].
	Payloads jetstream.KeyValue
	Large    jetstream.ObjectStore

	js            jetstream.JetStream
	events, large *stream
	payloads      *bucket
	// cluster is the name of the servers' cluster, if they are one.
	cluster string
	weather weather
	closers []func()
	// broken ends when the embedded server can write no more. It is nil for outside servers.
	broken context.Context
}

// Connect uses the NATS servers at url, which may carry credentials.
func Connect(ctx context.Context, url string, options ...Option) (*Bus, error) {
	if err := checkURLs(url); err != nil {
		return nil, err
	}
	settings := newSettings(options)
	inbox := nats.CustomInboxPrefix(inboxOf(cmp.Or(userOf(url), settings.access.User)))
	for reported := (time.Time{}); ; {
		bus := &Bus{}
		bus, err := bus.ready(bus.connect(ctx, url, jetstream.FileStorage, settings, append(settings.outside(&bus.weather), inbox)...))
		if !settings.wait || !unreachable(err) && !errors.Is(err, ErrUnavailable) {
			return bus, err
		}
		if time.Since(reported) > reportEvery {
			settings.report(fmt.Errorf("waiting for NATS: %w", err))
			reported = time.Now()
		}
		if err := sleep(ctx, reconnectWait); err != nil {
			return nil, err
		}
	}
}

// unreachable tells a server that is not there from one that refuses us.
func unreachable(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error" // a TLS alert
	}
	return errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}

// Close releases the connection, and the server and folder if they are ours.
func (b *Bus) Close() {
	for _, release := range slices.Backward(b.closers) {
		release()
	}
	b.closers = nil
}

// Connected reports whether a server is in reach now.
func (b *Bus) Connected() bool { return b.js.Conn().IsConnected() }

// ready ends a constructor: on an error it releases what was acquired.
func (b *Bus) ready(err error) (*Bus, error) {
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Bus) connect(ctx context.Context, url string, storage jetstream.StorageType, settings settings, options ...nats.Option) error {
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	b.closers = append(b.closers, conn.Close)
	if b.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(patience)); err != nil {
		return err
	}
	if b.cluster = conn.ConnectedClusterName(); !conn.IsConnected() { // then it has no name to give
		return ErrUnavailable
	}
	replicas := settings.replicas
	if b.clustered() {
		replicas = cmp.Or(replicas, clusterReplicas)
	}
	if err := b.openStreams(ctx, storage, replicas); err != nil {
		return fmt.Errorf("opening Sluice's streams in JetStream: %w", err)
	}
	// Only now, since an account's own limit is told after the connection stands.
	if conn.MaxPayload() < leastMaxPayload {
		return fmt.Errorf("NATS has a max_payload of %d bytes, and Sluice needs %d or more; the default of 1MB will do", conn.MaxPayload(), leastMaxPayload)
	}
	for _, stream := range []*stream{b.events, b.payloads.stream, b.large} {
		if has := stream.CachedInfo().Config.Replicas; has < replicas {
			settings.report(fmt.Errorf("the stream %s has %d of %d replicas: raise them with nats stream edit", stream.name, has, replicas))
		}
	}
	return nil
}

// openStreams creates what is missing. The rest is stored as the log is, whoever made that.
func (b *Bus) openStreams(ctx context.Context, storage jetstream.StorageType, replicas int) (err error) {
	b.events, err = b.open(ctx, eventStream, func(ctx context.Context) error {
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name:     eventStream,
			Subjects: []string{subjectRoot + ".>"},
			Storage:  storage,
			Replicas: replicas,
			Discard:  jetstream.DiscardNew, // a full store refuses; it never forgets
			// A direct read costs half as much, but any replica may answer it.
			AllowDirect: !b.clustered(),
			// The events of one object repeat most of their digests.
			Compression: jetstream.S2Compression,
		})
		return err
	})
	if err != nil {
		return err
	}
	log := b.events.CachedInfo().Config
	if b.payloads, err = b.openBucket(ctx, jetstream.KeyValueConfig{Bucket: payloadBucket, Storage: log.Storage, Replicas: log.Replicas}); err != nil {
		return err
	}
	b.Payloads = b.payloads.values
	b.large, err = b.open(ctx, largeStream, func(ctx context.Context) error {
		// An object store, but on a cluster with no direct reads: each put begins with one, which a frozen replica would swallow.
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: largeStream, Subjects: []string{chunkSubject + ">", largeSubject + ">"}, Storage: log.Storage, Replicas: log.Replicas,
			Discard: jetstream.DiscardNew, AllowRollup: true, AllowDirect: !b.clustered(),
		})
		return err
	})
	if err != nil {
		return err
	}
	b.Large, err = persist(ctx, b, func(ctx context.Context) (jetstream.ObjectStore, error) { return b.js.ObjectStore(ctx, largeBucket) })
	return err
}
