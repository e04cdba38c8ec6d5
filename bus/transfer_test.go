package bus

import (
	"bytes"
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

const testLimit = 1 << 20

// lines returns two lines on one server. The first has a small size limit, and the second the usual one.
func lines(t *testing.T) (limited, usual *Line) {
	t.Helper()
	b, err := InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	limited = b.Line()
	limited.maxSize = testLimit
	return limited, b.Line()
}

// serveSizes answers a request that starts with a number with that many bytes.
func serveSizes(t *testing.T, line *Line) {
	t.Helper()
	_, err := line.Answer("sizes", func(request []byte) ([]byte, error) {
		size, err := strconv.Atoi(string(bytes.TrimRight(request, "\x00")))
		return make([]byte, size), err
	})
	require.NoError(t, err)
}

func callSizes(t *testing.T, line *Line, requestSize, replySize int) ([]byte, error) {
	request := make([]byte, requestSize)
	copy(request, strconv.Itoa(replySize))
	return line.Call(t.Context(), "sizes", request, time.Minute)
}

func TestEachSideOfACallLimitsBothMessages(t *testing.T) {
	for _, side := range []string{"caller", "server"} {
		t.Run(side, func(t *testing.T) {
			caller, server := lines(t)
			if side == "server" {
				caller, server = server, caller
			}
			serveSizes(t, server)

			_, err := callSizes(t, caller, testLimit+1, 1)
			require.EqualError(t, err, "the request is over the limit of 1 MiB")
			_, err = callSizes(t, caller, 10, testLimit+1)
			require.EqualError(t, err, "the reply is over the limit of 1 MiB")
			reply, err := callSizes(t, caller, testLimit, testLimit)
			require.NoError(t, err)
			require.Len(t, reply, testLimit)
		})
	}
}

// replyForever is a broken server: it answers every message with chunk, and announces more.
func replyForever(t *testing.T, line *Line, chunk []byte) {
	t.Helper()
	_, err := line.subscribe("endless", func(msg *nats.Msg) {
		_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{"Sluice-More": {"true"}}, Data: chunk})
	})
	require.NoError(t, err)
}

func TestACallWithAnEndlessReplyEnds(t *testing.T) {
	for name, test := range map[string]struct {
		chunkSize int
		maxTime   time.Duration
		want      string
	}{
		"full chunks":  {callChunkSize, time.Hour, "the reply is over the limit of 1 MiB"},
		"empty chunks": {0, time.Hour, errEmptyChunk.Error()},
		"a trickle":    {1, time.Millisecond, context.DeadlineExceeded.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			caller, server := lines(t)
			caller.maxTime = test.maxTime
			replyForever(t, server, make([]byte, test.chunkSize))
			_, err := caller.Call(t.Context(), "endless", nil, time.Hour)
			require.EqualError(t, err, test.want)
		})
	}
}

func TestAbandonedCallsAreDropped(t *testing.T) {
	for name, test := range map[string]struct{ chunkSize, accepted int }{
		"by their number": {1, maxOpenCalls},
		"by their size":   {testLimit / 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			server, caller := lines(t)
			serveSizes(t, server)
			abandon := func(id int) error {
				header := nats.Header{"Sluice-Call": {strconv.Itoa(id)}, "Sluice-More": {"true"}}
				chunk := &nats.Msg{Subject: "sizes", Header: header, Data: make([]byte, test.chunkSize)}
				_, err := caller.sendChunk(t.Context(), chunk, time.Minute)
				return err
			}
			for id := range test.accepted {
				require.NoError(t, abandon(id))
			}
			require.EqualError(t, abandon(test.accepted), errTooManyCalls.Error())
			_, err := callSizes(t, caller, testLimit, 1)
			require.NoError(t, err, "the server has room again")
		})
	}
}

// Agents of other releases speak this framing, so the test spells out each header.
func TestTheFramingOfACallIsStable(t *testing.T) {
	_, line := lines(t)
	serveSizes(t, line)
	exchange := func(header nats.Header, data string) *nats.Msg {
		header.Set("Sluice-Call", "id")
		response, err := line.conn.RequestMsg(&nats.Msg{Subject: "sizes", Header: header, Data: []byte(data)}, time.Minute)
		require.NoError(t, err)
		return response
	}
	response := exchange(nats.Header{"Sluice-More": {"true"}}, "655")
	require.Empty(t, response.Data)
	require.Empty(t, response.Header)

	response = exchange(nats.Header{}, "37")
	require.Len(t, response.Data, 65536)
	require.Equal(t, nats.Header{"Sluice-More": {"true"}}, response.Header)

	response = exchange(nats.Header{}, "")
	require.Len(t, response.Data, 1)
	require.Empty(t, response.Header)

	response = exchange(nats.Header{}, "-")
	require.Contains(t, response.Header.Get("Sluice-Error"), "invalid syntax")
}

func TestAJobHasTheSameLimits(t *testing.T) {
	line, process := lines(t)
	_, err := line.OfferJob(t.Context(), "plugin", make([]byte, testLimit+1), MaxTransfer)
	require.EqualError(t, err, "the request is over the limit of 1 MiB")

	_, err = process.Listen("verbose.jobs", func(job []byte) {
		for range 3 {
			_ = process.Send(string(job)+".write", make([]byte, testLimit/2))
		}
	})
	require.NoError(t, err)
	_, err = line.OfferJob(t.Context(), "verbose", nil, MaxTransfer)
	require.EqualError(t, err, "its reply is over the limit of 1 MiB")

	_, err = process.Listen("silent.jobs", func([]byte) {})
	require.NoError(t, err)
	line.maxTime = time.Millisecond
	_, err = line.OfferJob(t.Context(), "silent", nil, MaxTransfer)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}
