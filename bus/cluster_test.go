package bus_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

func connect(t *testing.T, url string, options ...bus.Option) *bus.Bus {
	t.Helper()
	b, err := bus.Connect(t.Context(), url, options...)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func startCluster(t *testing.T) *natscluster.Cluster {
	t.Helper()
	suite.NeedsPrograms(t)
	t.Parallel()
	cluster, err := natscluster.Start(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func operator(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func leaderOf(t *testing.T, cluster *natscluster.Cluster, name string) *natscluster.Node {
	t.Helper()
	stream, err := operator(t, cluster.URL()).Stream(t.Context(), name)
	require.NoError(t, err)
	for _, node := range cluster.Nodes {
		if node.Name == stream.CachedInfo().Cluster.Leader {
			return node
		}
	}
	t.Fatalf("%s has no leader", name)
	return nil
}

func TestProcessesThatStartBeforeTheClusterReplicateEverything(t *testing.T) {
	suite.NeedsPrograms(t)
	t.Parallel()
	cluster, err := natscluster.New(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	var waiting, started sync.WaitGroup
	for range 4 {
		waiting.Add(1)
		reported := sync.OnceFunc(waiting.Done)
		started.Go(func() {
			defer reported()
			b, err := bus.Connect(t.Context(), cluster.URL(), bus.Waiting(), bus.Reporting(func(error) { reported() }))
			if assert.NoError(t, err) {
				defer b.Close()
				_, err = b.Index(t.Context())
				assert.NoError(t, err)
				_, err = b.Queue(t.Context(), "build", time.Minute)
				assert.NoError(t, err)
			}
		})
	}
	waiting.Wait()
	require.NoError(t, cluster.Start(t.Context()))
	started.Wait()

	js := operator(t, cluster.URL())
	for _, name := range []string{"SLUICE_EVENTS", "SLUICE_INDEX", "KV_sluice-payloads", "OBJ_sluice-large"} {
		stream, err := js.Stream(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, 3, stream.CachedInfo().Config.Replicas, name)
	}
	queue, err := js.Consumer(t.Context(), "SLUICE_EVENTS", "stage-build")
	require.NoError(t, err)
	require.Len(t, queue.CachedInfo().Cluster.Replicas, 2, "beside its leader")
}

func TestTooFewReplicasAreKeptAndReported(t *testing.T) {
	cluster := startCluster(t)
	connect(t, cluster.URL(), bus.WithReplicas(1))
	var reports []string
	connect(t, cluster.URL(), bus.Reporting(func(err error) { reports = append(reports, err.Error()) }))
	require.Len(t, reports, 3)
	require.Contains(t, reports[0], "SLUICE_EVENTS has 1 of 3 replicas")
}

func TestCallsOutlastTheLossOfALeader(t *testing.T) {
	for fault, strike := range map[string]func(*natscluster.Node) error{
		"killed": func(node *natscluster.Node) error { node.Kill(); return nil },
		"frozen": (*natscluster.Node).Freeze,
	} {
		t.Run(fault, func(t *testing.T) {
			cluster := startCluster(t)
			connect(t, cluster.URL())
			leader := leaderOf(t, cluster, "SLUICE_EVENTS")
			// Clients pick a server at random, and one of these is all but sure to be on the leader.
			var clients []*bus.Bus
			for range 12 {
				clients = append(clients, connect(t, cluster.URL()))
			}
			queue, err := clients[0].Queue(t.Context(), "fetch", time.Second)
			require.NoError(t, err)
			followed := make(chan string, len(clients))
			stop, err := clients[1].Follow(t.Context(), bus.Subject(bus.Key{}, "", ""), func(event bus.Message) { followed <- string(event.Data) })
			require.NoError(t, err)
			defer stop()

			require.NoError(t, strike(leader))
			var writers sync.WaitGroup
			for i, client := range clients {
				writers.Go(func() { assert.NoError(t, writeAndRead(t.Context(), client, fmt.Sprint("app", i))) })
			}
			writers.Wait()
			require.False(t, t.Failed())

			seen, taken := map[string]bool{}, map[string]bool{}
			for range clients {
				seen[<-followed] = true
			}
			require.Len(t, seen, len(clients))
			for len(taken) < len(clients) {
				if delivery, err := queue.Take(t.Context()); err == nil {
					taken[string(delivery.Data)] = true
					require.NoError(t, delivery.Done())
				}
			}
			require.Equal(t, seen, taken)
		})
	}
}

// writeAndRead checks that each kind of write is there for the very next read.
func writeAndRead(ctx context.Context, b *bus.Bus, name string) error {
	if _, err := b.Append(ctx, named(name), "start", "fetch", 0, []byte(name)); err != nil {
		return err
	}
	body := strings.Repeat(name, 1<<16)
	large, err := b.AddLarge(ctx, name, []byte(body))
	if err != nil {
		return err
	}
	if read, err := b.ReadLarge(ctx, large); err != nil || string(read) != body {
		return fmt.Errorf("read %d bytes of %s: %w", len(read), large, err)
	}
	var revision uint64
	for range 20 {
		if revision, err = b.UpdatePayload(ctx, name, []byte(name), revision); err != nil {
			return err
		}
		if entry, err := b.Payload(ctx, name); err != nil || entry.Sequence != revision {
			return fmt.Errorf("read revision %d of %s after %d: %w", entry.Sequence, name, revision, err)
		}
	}
	return nil
}

// A direct read goes to any replica, also to one that is frozen.
func TestOnlyLeadersAreAsked(t *testing.T) {
	node, _, _ := strings.Cut(startCluster(t).URL(), ",")
	b, listener := connect(t, node), operator(t, node).Conn()
	direct, err := listener.SubscribeSync("$JS.API.DIRECT.>")
	require.NoError(t, err)
	require.NoError(t, listener.Flush())
	require.NoError(t, writeAndRead(t.Context(), b, "app"))
	require.NoError(t, listener.Flush())
	asked, _, err := direct.Pending()
	require.NoError(t, err)
	require.Zero(t, asked)
}
