package bus_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func startNATS(t *testing.T, maxPayload int32) string {
	t.Helper()
	outside, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, MaxPayload: maxPayload})
	require.NoError(t, err)
	outside.Start()
	t.Cleanup(func() { outside.Shutdown(); outside.WaitForShutdown() })
	require.True(t, outside.ReadyForConnections(time.Minute))
	return outside.ClientURL()
}

func TestASmallMaxPayloadIsRefusedAtOnce(t *testing.T) {
	_, err := bus.Connect(t.Context(), startNATS(t, 256<<10))
	require.ErrorContains(t, err, "max_payload of 262144 bytes")
}

func TestARemovedConsumerIsMadeAgain(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	url := startNATS(t, 0)
	b, err := bus.Connect(ctx, url)
	require.NoError(t, err)
	defer b.Close()
	queue, err := b.Queue(ctx, "fetch", time.Hour)
	require.NoError(t, err)
	operator, err := nats.Connect(url)
	require.NoError(t, err)
	defer operator.Close()
	js, err := jetstream.New(operator)
	require.NoError(t, err)
	require.NoError(t, js.DeleteConsumer(ctx, "SLUICE_EVENTS", "stage-fetch"))
	sequence := appendFirst(t, b, named("a"), "{}")

	_, err = queue.Take(ctx)
	require.ErrorIs(t, err, nats.ErrNoResponders)
	delivery, err := queue.Take(ctx)
	require.NoError(t, err)
	require.Equal(t, sequence, delivery.Sequence)
}

func TestABlockThatCannotBeReadIsNotTheEnd(t *testing.T) {
	dir := t.TempDir()
	b, err := bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	for range 40 { // three blocks
		noise := make([]byte, 512<<10)
		rand.Read(noise)
		appendFirst(t, b, named(rand.Text()), string(noise))
	}
	b.Close()
	b, err = bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	defer b.Close()
	require.NoError(t, b.CheckEnd(t.Context(), 41))

	blocks, err := filepath.Glob(filepath.Join(dir, "jetstream/*/streams/SLUICE_EVENTS/msgs/2.blk"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(os.Remove(blocks[0]), os.Mkdir(blocks[0], 0o700)))
	for _, err = range b.AllEvents(t.Context()) {
		continue
	}
	require.ErrorIs(t, err, bus.ErrGap)
}
