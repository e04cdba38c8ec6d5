package process_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/remote/process"
)

// listening returns a plug-in whose process calls take with each job's subject, or that has none for nil.
func listening(t *testing.T, take func(conn *nats.Conn, job string)) process.Plugin {
	hub, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true})
	require.NoError(t, err)
	hub.Start()
	t.Cleanup(hub.Shutdown)
	require.True(t, hub.ReadyForConnections(time.Minute))
	if take != nil {
		conn, err := nats.Connect(hub.ClientURL())
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		_, err = conn.Subscribe("sluice.plugin.p.jobs", func(offer *nats.Msg) { take(conn, string(offer.Data)) })
		require.NoError(t, err)
	}
	line, err := bus.Dial(hub.ClientURL(), "_INBOX")
	require.NoError(t, err)
	t.Cleanup(line.Close)
	return process.Plugin{Line: line, Name: "p"}
}

func replying(t *testing.T, reply string) (plugin.Response, error) {
	return listening(t, func(conn *nats.Conn, job string) {
		_, _ = conn.Publish(job+".write", []byte(reply)), conn.Publish(job+".write", nil)
	}).Run(t.Context(), plugin.Request{})
}

func TestReplies(t *testing.T) {
	response, err := replying(t, `{"refusal": "no", "findings": [{"message": "m", "note": true}]}`)
	require.NoError(t, err)
	require.Equal(t, plugin.Response{Refusal: "no", Findings: []plugin.Finding{{Message: "m", Note: true}}}, response)

	response, err = replying(t, `{"objects": [{"spec": {"big": 9007199254740993}}]}`)
	require.NoError(t, err)
	require.Equal(t, map[string]any{"big": int64(9007199254740993)}, response.Objects[0].Object["spec"])

	for reply, want := range map[string]string{
		``:                      "its reply cannot be read",
		`null`:                  "its reply is null",
		`{"refuse": "no"}`:      `unknown field "refuse"`,
		`{"error": "no index"}`: "no index",
	} {
		_, err := replying(t, reply)
		require.ErrorContains(t, err, want)
	}
}

func TestAProcessThatMisbehaves(t *testing.T) {
	_, err := listening(t, func(conn *nats.Conn, job string) { _ = conn.Publish(job+".read", nil) }).Run(t.Context(), plugin.Request{})
	require.ErrorContains(t, err, "a read must say how many")

	_, err = listening(t, func(conn *nats.Conn, job string) {
		for err := error(nil); err == nil; {
			_, err = conn.RequestWithContext(t.Context(), job+".write", make([]byte, 1<<20))
		}
	}).Run(t.Context(), plugin.Request{})
	require.EqualError(t, err, "its reply is over the limit of 128 MiB")

	ctx, giveUp := context.WithCancel(t.Context())
	_, err = listening(t, func(*nats.Conn, string) { giveUp() }).Run(ctx, plugin.Request{})
	require.ErrorIs(t, err, context.Canceled)
}

func TestAProcessThatIsAbsent(t *testing.T) {
	absent := listening(t, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := absent.Run(ctx, plugin.Request{})
	require.EqualError(t, err, "no process listens on sluice.plugin.p.jobs")
}
