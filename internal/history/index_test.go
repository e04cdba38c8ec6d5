package history_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/store"
)

func TestQueriesDoNotScanTheLog(t *testing.T) {
	w := newWorld(t)
	early := patched(configMaps("a=1", "b=1"), setting("a", "x"))
	w.run(app, early)
	w.run(app, patched(configMaps("a=1", "b=2"), setting("a", "y")))
	tenant := func(key bus.Key) bool { return key == owner(app) }
	queries := map[string]func() int{
		"the newest runs": func() int { return len(w.days(history.Query{Limit: 2})) },
		"an owner":        func() int { return len(w.days(history.Query{Owner: owner(app)})) },
		"a cluster":       func() int { return len(w.days(history.Query{Owner: bus.Key{Cluster: "local"}})) },
		"a period":        func() int { return len(w.days(history.Query{Since: day(2), Until: day(4)})) },
		"a revision":      func() int { return len(w.days(history.Query{Revision: commit(early)})) + 1 },
		"an object":       func() int { return len(w.changes(history.Query{Object: "ConfigMap/b"})) },
		"a patch":         func() int { return len(w.changes(history.Query{Focus: diff.Focus{File: "kustomization.yaml"}})) },
		"a period's changes": func() int {
			return len(w.changes(history.Query{Since: day(2), Until: day(3), Applied: true}))
		},
		"a tenant's runs":   func() int { return len(w.days(history.Query{Allows: tenant})) },
		"a tenant's branch": func() int { return len(w.days(history.Query{Allows: tenant, Revision: "main"})) },
		"a tenant's cluster": func() int {
			return len(w.days(history.Query{Allows: tenant, Owner: bus.Key{Cluster: owner(app).Cluster}}))
		},
		"a tenant's changes": func() int {
			return len(w.changes(history.Query{Allows: tenant, Focus: diff.Focus{Field: "/data"}, Limit: 2}))
		},
	}
	const runs, budget = 1000, 120
	for i := range runs {
		w.run(fmt.Sprint("edge:other", i%4), configMaps(fmt.Sprint("c=", i/4%5)))
	}
	require.Greater(t, w.reads(func() { require.NoError(t, w.CatchUp(t.Context())) }), runs)
	for name, query := range queries {
		w.History = w.another()
		reads := w.reads(func() { require.Equal(t, 2, query(), name) })
		t.Logf("%s: %d reads", name, reads)
		require.Less(t, reads, budget, name)
	}
}

func TestAReadersRightsCostFewReads(t *testing.T) {
	w := newWorld(t)
	const owners = 100
	for i := range owners {
		w.run(fmt.Sprint("local:app", i+1), configMaps("a=1"))
	}
	for name, c := range map[string]struct {
		allows func(bus.Key) bool
		days   []int
	}{
		"none":        {func(bus.Key) bool { return false }, nil},
		"two":         {func(key bus.Key) bool { return key.Name == "app3" || key.Name == "app7" }, []int{3, 7}},
		"all but one": {func(key bus.Key) bool { return key.Name != "app99" }, []int{98, 100}},
	} {
		reads := w.reads(func() { require.Equal(t, c.days, w.days(history.Query{Allows: c.allows, Limit: 2}), name) })
		require.Less(t, reads, owners/2, name)
	}
}

func TestQuietRunsWriteNothing(t *testing.T) {
	w := newWorld(t)
	written := func() jetstream.StreamState {
		require.NoError(t, w.CatchUp(t.Context()))
		return w.stream("SLUICE_INDEX").CachedInfo().State
	}
	w.run(app, configMaps("a=1"))
	before := written()
	for range 10 {
		w.run(app, configMaps("a=1"))
		require.Equal(t, before.LastSeq, written().LastSeq)
	}
	for range 200 {
		w.run(app, configMaps("a=1"))
	}
	after := written()
	require.Equal(t, before.LastSeq+1, after.LastSeq, "only the cursor moves")
	require.Equal(t, before.Msgs, after.Msgs)
	require.Less(t, w.reads(func() { require.NoError(t, w.another().CatchUp(t.Context())) }), 10)
}

func TestRetention(t *testing.T) {
	w := newWorld(t)
	w.run(app, configMaps("a=1", "b=1", "gone=1"))
	w.run(app, configMaps("a=2", "b=1"))
	dropped := w.run(app, configMaps("a=2", "b=1"))
	w.run(app, configMaps("a=2", "b=1"))
	quiet := w.run(app, configMaps("a=2", "b=1"))
	w.run(app, configMaps("a=3", "b=1"))
	other := w.run("local:other", configMaps("c=1"))
	require.NoError(t, w.CatchUp(t.Context()))
	require.NoError(t, w.bus.DropChain(t.Context(), owner(app), dropped.Last().Sequence))
	require.NoError(t, w.bus.DropChain(t.Context(), owner("local:other"), other.Last().Sequence))
	for _, entry := range quiet {
		require.NoError(t, w.bus.DropEvent(t.Context(), entry.Sequence))
	}
	want := func(t *testing.T) {
		require.ElementsMatch(t, []string{"4 present a", "4 present b", "6 update a /data/value 2→3 (a.yaml:5 build)"}, w.changes(history.Query{}))
		require.Equal(t, []int{4}, w.days(history.Query{Revision: commit(configMaps("a=2", "b=1"))}))
	}
	t.Run("leaves an object present whose creation is gone", want)
	t.Run("a sweep leaves no more rows than a rebuild", func(t *testing.T) {
		require.NoError(t, w.Sweep(t.Context()))
		want(t)
		swept := w.stream("SLUICE_INDEX").CachedInfo().State.Msgs
		require.NoError(t, w.Rebuild(t.Context()))
		want(t)
		require.Equal(t, w.stream("SLUICE_INDEX").CachedInfo().State.Msgs, swept)
	})
}

func TestAnObjectIsPresentOnceInARunThatWasKeptAlone(t *testing.T) {
	w := newWorld(t)
	w.run(app, configMaps("a=1"))
	dropped := w.record(plan{owner: owner(app), files: configMaps("a=2"), stopsAt: "gate"})
	require.NoError(t, w.CatchUp(t.Context()))
	for _, entry := range dropped {
		require.NoError(t, w.bus.DropEvent(t.Context(), entry.Sequence))
	}
	require.Equal(t, []string{"1 create a"}, w.changes(history.Query{}))
}

func TestAReplacedLogIsNoticed(t *testing.T) {
	for name, runs := range map[string]int{"that is empty": 0, "that is shorter": 1, "that has grown past the index": 4} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.run(app, configMaps("old=1"))
			w.run(app, configMaps("old=2"))
			require.Len(t, w.changes(history.Query{}), 2)

			require.NoError(t, w.js.DeleteStream(t.Context(), "SLUICE_EVENTS"))
			w.connect()
			w.History, w.clusters = w.another(), map[bus.Key]map[string]string{}
			for i := range runs {
				w.run(app, configMaps(fmt.Sprint("new=", i)))
			}
			require.Empty(t, w.changes(history.Query{Object: "ConfigMap/old"}))
			require.Len(t, w.changes(history.Query{}), runs)
		})
	}
}

func TestADamagedIndexIsMadeAnew(t *testing.T) {
	w := newWorld(t)
	w.run(app, configMaps("a=1"))
	require.NoError(t, w.CatchUp(t.Context()))
	_, err := w.js.Publish(t.Context(), "sluice.index.cursor", []byte("rubbish"))
	require.NoError(t, err)
	require.Equal(t, []string{"1 create a"}, w.changes(history.Query{}))
}

func TestALostPayloadHidesNoLaterRun(t *testing.T) {
	w := newWorld(t)
	w.record(plan{owner: owner(app), files: configMaps("a=1"), edit: func(payloads map[string]string) { payloads["trace.build"] = "hmac-sha256:00" }})
	w.run(app, configMaps("a=2"))
	require.Equal(t, []string{"2 present a"}, w.changes(history.Query{}))
}

// crash has an indexer stop about when it has written a number of rows.
func (w *world) crash(after int) {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	watch, err := w.js.Conn().Subscribe("sluice.index.>", func(*nats.Msg) {
		if after--; after == 0 {
			cancel()
		}
	})
	require.NoError(w.t, err)
	require.NoError(w.t, w.js.Conn().Flush())
	if err := w.another().CatchUp(ctx); err != nil {
		require.ErrorIs(w.t, err, context.Canceled)
	}
	require.NoError(w.t, watch.Unsubscribe())
}

func TestALiveIndexEqualsARebuiltOne(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			pick := func(among ...string) string { return among[random.IntN(len(among))] }
			var runs []store.Run
			for range 40 {
				p := plan{owner: owner(pick(app, "edge:app")), stopsAt: pick("", "", "", "gate", "b"), holds: random.IntN(4) == 0}
				p.files = patched(configMaps(pick("a=1", "a=2"), pick("b=1", "b=2")), setting(pick("a", "b"), "x"))
				if random.IntN(3) == 0 {
					p.files = configMaps(pick("a=1", "c=1"))
				}
				runs = append(runs, w.record(p))
				if random.IntN(3) == 0 {
					runs = append(runs, w.record(p), w.record(p))
					require.NoError(t, w.CatchUp(t.Context()))
					continue
				}
				w.crash(1 + random.IntN(6))
				var racing errgroup.Group
				for range random.IntN(4) {
					racing.Go(func() error { return w.another().CatchUp(t.Context()) })
				}
				if random.IntN(2) == 0 { // this one remembers its owners from earlier calls
					racing.Go(func() error { return w.CatchUp(t.Context()) })
				}
				require.NoError(t, racing.Wait())
			}
			answers := func() string {
				return strings.Join(w.changes(history.Query{}), "\n") + strings.Join(w.changes(history.Query{Focus: diff.Focus{File: "kustomization.yaml"}}), "\n") +
					fmt.Sprint(w.days(history.Query{Revision: runs[20].Last().Revision}), w.stream("SLUICE_INDEX").CachedInfo().State.Msgs)
			}
			live := answers()
			require.Contains(t, live, "update")
			require.NoError(t, w.Rebuild(t.Context()))
			require.Equal(t, live, answers())
		})
	}
}
