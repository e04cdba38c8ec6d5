// Package bus is Sluice's use of NATS: the connection, the embedded server, and the streams, subjects
// and consumers. It does not look inside messages, except to store past events together in packs.
//
// Start at [Bus], which [Connect], [Host] and [InMemory] return. [Bus.Append] writes an event, and
// [Queue] delivers events to a stage's workers. [Line] carries messages that are not stored. [Local] does
// without NATS, for runs that end with their process.
package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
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

// minMaxPayload has room for a body of 512 KiB and its envelope.
const minMaxPayload = 576 << 10

// reportInterval is how often a process logs that it is still waiting for NATS.
const reportInterval = 10 * time.Second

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
	// cluster is the name of the NATS cluster, or "" for a single server.
	cluster string
	health  connHealth
	room    roomState
	// volume is nil unless this process hosts a data folder.
	volume *volume
	packs  packCache
	// tail is nil until the process follows the log. It keeps heads up to date.
	tail      atomic.Pointer[tailReader]
	tailStart sync.Mutex
	heads     heads
	closers   []func()
	// broken is cancelled when the embedded server can no longer write. It is nil for external servers.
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
		clientOptions := append(settings.externalOptions(&bus.health), inbox)
		bus, err := bus.closeOnError(bus.connect(ctx, url, jetstream.FileStorage, settings, clientOptions...))
		isDown := isUnreachable(err) || errors.Is(err, ErrUnavailable)
		if !settings.wait || !isDown {
			return bus, err
		}
		if time.Since(reported) > reportInterval {
			settings.report(fmt.Errorf("waiting for NATS: %w", err))
			reported = time.Now()
		}
		if err := sleep(ctx, reconnectWait); err != nil {
			return nil, err
		}
	}
}

// isUnreachable reports whether err means that no server answers. A server that refuses the client is reachable.
func isUnreachable(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error" // a TLS alert
	}
	return errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}

// Close releases the connection, and the embedded server and data folder if there are any.
func (b *Bus) Close() {
	for _, release := range slices.Backward(b.closers) {
		release()
	}
	b.closers = nil
}

// Connected reports whether the connection is up.
func (b *Bus) Connected() bool { return b.js.Conn().IsConnected() }

// closeOnError is the last step of a constructor. On an error it closes the bus.
func (b *Bus) closeOnError(err error) (*Bus, error) {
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
	b.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(retryLimit))
	if err != nil {
		return err
	}
	b.cluster = conn.ConnectedClusterName()
	if !conn.IsConnected() { // a lost connection has no cluster name, and would pass for a single server
		return ErrUnavailable
	}
	replicas := settings.replicas
	if b.clustered() {
		replicas = cmp.Or(replicas, clusterReplicas)
	}
	if err := b.openStreams(ctx, storage, replicas); err != nil {
		return fmt.Errorf("opening Sluice's streams in JetStream: %w", err)
	}
	// This check comes late, since the server sends an account's own limit after the handshake.
	if conn.MaxPayload() < minMaxPayload {
		return fmt.Errorf("NATS has a max_payload of %d bytes, and Sluice needs %d or more; the default of 1MB will do", conn.MaxPayload(), minMaxPayload)
	}
	for _, stream := range []*stream{b.events, b.payloads.stream, b.large} {
		if has := stream.CachedInfo().Config.Replicas; has < replicas {
			settings.report(fmt.Errorf("the stream %s has %d of %d replicas: raise them with nats stream edit", stream.name, has, replicas))
		}
	}
	return nil
}

// openStreams creates the missing streams. The others get the storage and replicas of the event
// stream, which an operator may have created.
func (b *Bus) openStreams(ctx context.Context, storage jetstream.StorageType, replicas int) (err error) {
	b.events, err = b.open(ctx, eventStream, func(ctx context.Context) error {
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name:     eventStream,
			Subjects: []string{allEvents},
			Storage:  storage,
			Replicas: replicas,
			Discard:  jetstream.DiscardNew, // a full store refuses new events, and never drops old ones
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
	b.payloads, err = b.openBucket(ctx, jetstream.KeyValueConfig{Bucket: payloadBucket, Storage: log.Storage, Replicas: log.Replicas})
	if err != nil {
		return err
	}
	b.Payloads = b.payloads.values
	b.large, err = b.open(ctx, largeStream, func(ctx context.Context) error {
		// This is an object store without direct reads on a cluster. Each put starts with a read, which a
		// frozen replica would never answer.
		_, err := b.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: largeStream, Subjects: []string{chunkSubject + ">", largeSubject + ">"}, Storage: log.Storage, Replicas: log.Replicas,
			Discard: jetstream.DiscardNew, AllowRollup: true, AllowDirect: !b.clustered(),
		})
		return err
	})
	if err != nil {
		return err
	}
	b.Large, err = retry(ctx, b, func(ctx context.Context) (jetstream.ObjectStore, error) { return b.js.ObjectStore(ctx, largeBucket) })
	return err
}
