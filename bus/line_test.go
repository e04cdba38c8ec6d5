package bus_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func answering(t *testing.T, line *bus.Line, subject string, handle func([]byte) ([]byte, error)) {
	t.Helper()
	stop, err := line.Answer(subject, handle)
	require.NoError(t, err)
	t.Cleanup(stop)
}

func twice(request []byte) ([]byte, error) { return bytes.Repeat(request, 2), nil }

func TestCallsOfAnySizeStayApart(t *testing.T) {
	line := inMemory(t).Line()
	answering(t, line, "twice", twice)
	const chunk = 64 << 10
	var callers sync.WaitGroup
	for _, size := range []int{0, 1, chunk / 2, chunk, chunk + 1, 3 * chunk} {
		callers.Go(func() {
			request := make([]byte, size)
			_, _ = rand.Read(request)
			reply, err := line.Call(t.Context(), "twice", request, time.Minute)
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(bytes.Repeat(request, 2), reply), "a request of %d bytes got %d", size, len(reply))
		})
	}
	callers.Wait()
}

func TestACallGetsTheHandlersError(t *testing.T) {
	line := inMemory(t).Line()
	answering(t, line, "refuses", func([]byte) ([]byte, error) { return nil, errors.New("not today") })
	_, err := line.Call(t.Context(), "refuses", nil, time.Minute)
	require.EqualError(t, err, "not today")
}

func TestACallThatGetsNoAnswerEnds(t *testing.T) {
	line := inMemory(t).Line()
	answering(t, line, "mute", func([]byte) ([]byte, error) { <-t.Context().Done(); return nil, nil })
	_, err := line.Call(t.Context(), "mute", nil, time.Millisecond)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestACallAfterStopFindsNoListener(t *testing.T) {
	line := inMemory(t).Line()
	stop, err := line.Answer("twice", twice)
	require.NoError(t, err)
	stop()
	_, err = line.Call(t.Context(), "twice", nil, time.Minute)
	require.ErrorIs(t, err, bus.ErrNoListener)
}

func TestListenersShareMessages(t *testing.T) {
	line := inMemory(t).Line()
	const count = 50
	heard := make(chan string, 2*count)
	for range 2 {
		stop, err := line.Listen("offers", func(data []byte) { heard <- string(data) })
		require.NoError(t, err)
		defer stop()
	}
	var sent, got []string
	for i := range count {
		sent = append(sent, fmt.Sprint(i))
		require.NoError(t, line.Send("offers", []byte(sent[i])))
	}
	for range count {
		got = append(got, <-heard)
	}
	require.ElementsMatch(t, sent, got)
}

func TestDialOutlastsAServerThatIsNotThere(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	line, err := bus.Dial("nats://agent:sesame@"+listener.Addr().String(), "inbox")
	require.NoError(t, err)
	defer line.Close()
	require.ErrorContains(t, line.ConnErr(), "out of reach")
	require.NotContains(t, line.ConnErr().Error(), "sesame")
}
