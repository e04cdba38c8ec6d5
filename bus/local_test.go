package bus_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
)

func TestALocalLogAnswersAsNATSDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	ctx := t.Context()
	server := inMemory(t)
	local := bus.NewLocal()
	for i := range 1000 {
		key := named(pick("a", "a.b", "*", "c"))
		head, _ := server.Last(ctx, bus.Subject(key, "", ""))
		after := head.Sequence - min(head.Sequence, uint64(random.IntN(4)/3))
		stage := pick("start", "fetch")
		next := pick("build", "end")
		data := fmt.Append(nil, i)
		wantSequence, wantErr := server.Append(ctx, key, stage, next, after, data)
		sequence, err := local.Append(ctx, key, stage, next, after, data)
		require.Equal(t, wantErr, err)
		require.Equal(t, wantSequence, sequence)

		filter := bus.Subject(named(pick("a", "a.b", "*", "none", "")), pick("start", "fetch", ""), pick("build", "end", ""))
		want, wantErr := server.Last(ctx, filter)
		got, err := local.Last(ctx, filter)
		require.Equal(t, wantErr, err, filter)
		require.Equal(t, want, got, filter)

		from := 1 + random.Uint64N(uint64(i+1))
		want, wantErr = server.Next(ctx, filter, from)
		got, err = local.Next(ctx, filter, from)
		require.Equal(t, wantErr, err, filter)
		require.Equal(t, want, got, filter)
	}
}

func TestALocalQueueDeliversInOrderAndAgainAfterARetry(t *testing.T) {
	ctx := t.Context()
	local := bus.NewLocal()
	add := func(name, next string) {
		_, err := local.Append(ctx, named(name), "start", next, 0, []byte(name))
		require.NoError(t, err)
	}
	add("early", "fetch")
	add("other", "build")
	queue, err := local.Queue(ctx, "fetch", time.Minute)
	require.NoError(t, err)
	add("late", "fetch")
	take := func(name string, attempt int, behind uint64) *bus.Delivery {
		delivery, err := queue.Take(ctx)
		require.NoError(t, err)
		require.Equal(t, name, string(delivery.Data))
		require.Equal(t, attempt, delivery.Attempt)
		require.Equal(t, behind, delivery.Behind)
		return delivery
	}
	early := take("early", 1, 1)
	peeked, err := queue.Peek(ctx, early.Sequence+1)
	require.NoError(t, err)
	late := take("late", 1, 0)
	require.Equal(t, late.Job, peeked)
	require.NoError(t, late.Done())
	require.NoError(t, early.Retry(time.Millisecond))
	take("early", 2, 0)
	reached, err := queue.Reached(ctx)
	require.NoError(t, err)
	require.Equal(t, late.Sequence, reached)

	require.NoError(t, queue.SetNote(ctx, "job", []byte("first"), 0))
	require.ErrorIs(t, queue.SetNote(ctx, "job", []byte("second"), 0), bus.ErrConflict)
	note, err := queue.Note(ctx, "job")
	require.NoError(t, err)
	require.Equal(t, "first", string(note.Data))
	require.NoError(t, queue.SetNote(ctx, "job", nil, note.Sequence))
}

func TestALocalLogKeepsItsSequencesAfterADrop(t *testing.T) {
	ctx := t.Context()
	local := bus.NewLocal()
	followed := make(chan string, 2)
	stop, err := local.Follow(ctx, bus.Subject(named("kept"), "", ""), func(message bus.Message) { followed <- string(message.Data) })
	require.NoError(t, err)
	defer stop()
	dropped, err := local.Append(ctx, named("dropped"), "start", "end", 0, []byte("dropped"))
	require.NoError(t, err)
	kept, err := local.Append(ctx, named("kept"), "start", "end", 0, []byte("kept"))
	require.NoError(t, err)
	local.DropThrough(dropped)
	require.EqualValues(t, len("kept"), local.Size())
	require.Equal(t, "kept", <-followed)
	again, err := local.Append(ctx, named("dropped"), "start", "end", 0, nil)
	require.NoError(t, err)
	require.Equal(t, kept+1, again)
}
