package bus_test

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func loneServer(t *testing.T) *server.Server {
	t.Helper()
	lone, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	require.NoError(t, err)
	lone.Start()
	t.Cleanup(lone.Shutdown)
	require.True(t, lone.ReadyForConnections(time.Minute))
	return lone
}

// lossyProxy hangs up in place of passing on the next acknowledgement, once lose is set.
func lossyProxy(t *testing.T, target string) (address string, lose *atomic.Bool) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	lose = &atomic.Bool{}
	carry := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(ackLoser{near, lose}, far)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go carry(near)
		}
	}()
	return listener.Addr().String(), lose
}

type ackLoser struct {
	to   io.Writer
	lose *atomic.Bool
}

func (l ackLoser) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(`"seq":`)) && l.lose.Swap(false) {
		return 0, io.ErrClosedPipe
	}
	return l.to.Write(data)
}

func TestAWriteWhoseAnswerIsLostIsNoConflict(t *testing.T) {
	t.Parallel()
	address, lose := lossyProxy(t, loneServer(t).Addr().String())
	b, began := connect(t, address), time.Now()

	lose.Store(true)
	require.EqualValues(t, 1, appendFirst(t, b, named("app"), "once"))
	require.False(t, lose.Swap(true))
	require.NoError(t, b.CreatePayload(t.Context(), "name", []byte("once")))
	require.False(t, lose.Load())

	extent, err := b.Extent(t.Context())
	require.NoError(t, err)
	require.Equal(t, bus.Extent{Events: 1, Payloads: 1, Last: 1}, extent)
	require.True(t, b.HadOutageSince(began))

	lose.Store(true)
	_, err = b.Append(t.Context(), named("app"), "start", "fetch", 0, []byte("another's came first"))
	require.ErrorIs(t, err, bus.ErrConflict)
}
