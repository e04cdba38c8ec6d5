package retention_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
)

const (
	smallLimit = 2 << 20
	fileSize   = 40 << 10
)

func TestTheBoundFollowsFromTheLimit(t *testing.T) {
	for name, test := range map[string]struct{ flag, limit, want int64 }{
		"no limit is known":        {0, 0, 0},
		"the default":              {0, 900, 600},
		"a flag":                   {700, 900, 700},
		"a flag and no limit":      {700, 0, 700},
		"a flag that is too large": {2000, 900, 810},
	} {
		require.Equal(t, test.want, retention.Bound{Bytes: test.flag}.Of(bus.Usage{Limit: test.limit}), name)
	}
}

func TestADataFolderHasALimit(t *testing.T) {
	usage := newRig(t).usage()
	require.Positive(t, usage.Used)
	require.Greater(t, usage.Limit, usage.Used)
}

// smallStores has the settings of servers that hold smallLimit.
func smallStores() map[string]string {
	return map[string]string{
		"an account's limit": fmt.Sprintf("no_auth_user: sluice\naccounts { A { users: [{user: sluice}], jetstream { max_file: %d } } }", smallLimit),
		"a server's limit":   fmt.Sprintf("jetstream { max_file_store: %d }", smallLimit),
	}
}

func smallRig(t *testing.T, settings string) *rig {
	t.Helper()
	dir := t.TempDir()
	config := filepath.Join(dir, "nats.conf")
	require.NoError(t, os.WriteFile(config, []byte(settings), 0o600))
	options, err := server.ProcessConfigFile(config)
	require.NoError(t, err)
	options.Host = "127.0.0.1"
	options.Port = server.RANDOM_PORT
	options.JetStream = true
	options.StoreDir = dir
	options.NoSigs = true
	small, err := server.NewServer(options)
	require.NoError(t, err)
	small.Start()
	t.Cleanup(small.Shutdown)
	require.True(t, small.ReadyForConnections(time.Minute))
	connected, err := bus.Connect(t.Context(), small.ClientURL())
	require.NoError(t, err)
	return rigOn(t, connected, dir)
}

func (r *rig) usage() bus.Usage {
	r.t.Helper()
	usage, err := r.Bus.Usage(r.t.Context())
	require.NoError(r.t, err)
	return usage
}

// commit completes the object's run if it has one. Then it records a run with a new file, and returns the run's id.
func (r *rig) commit(name string, size int) (string, error) {
	ctx := r.t.Context()
	head, err := r.Log.Head(ctx, named(name))
	if err == nil && head.Sequence != 0 && !head.Ended() {
		_, err = r.Conclude(ctx, head, "", nil)
	}
	file := make([]byte, size)
	rand.Read(file)
	inputs := r.NewPayloads()
	if err := errors.Join(err, putTree(ctx, inputs, file)); err != nil {
		return "", err
	}
	head, err = r.Start(ctx, engine.Plan{Object: named(name), Route: []stages.Name{stages.Apply}, Inputs: inputs})
	if err == nil {
		_, err = r.Conclude(ctx, head, "", nil)
	}
	return head.Run, err
}

// fill commits until the store refuses a run, and then uses up the last bytes. It returns the ids of the runs.
func (r *rig) fill(size int) (ids []string) {
	r.t.Helper()
	for {
		id, err := r.commit("app", size)
		if err != nil {
			require.ErrorIs(r.t, err, bus.ErrFull)
			break
		}
		ids = append(ids, id)
	}
	for i, filler := 0, make([]byte, 256<<10); len(filler) > 0; i++ {
		if err := r.Bus.PutPayload(r.t.Context(), fmt.Sprint("filler.", i), filler); err != nil {
			filler = filler[:len(filler)/2]
		}
	}
	require.ErrorIs(r.t, r.Full(), bus.ErrFull)
	return ids
}

func (r *rig) verify() {
	r.t.Helper()
	noHeads := func(context.Context) (audit.Heads, error) { return audit.Heads{}, nil }
	report, err := audit.Store{Bus: r.Bus, Content: r.Content}.Verify(r.t.Context(), bus.Key{}, noHeads)
	require.NoError(r.t, err)
	require.Empty(r.t, report.Problems)
}

func (r *rig) has(id string) bool {
	_, err := r.Log.Run(r.t.Context(), id)
	return err == nil
}

// serve runs a keeper until stop is called, and returns the reasons of its alerts.
func (r *rig) serve(keeper *retention.Keeper) (alerts <-chan string, stop func()) {
	reasons := make(chan string, 1000)
	keeper.Alert = func(reason, _ string) { reasons <- reason }
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		keeper.Run(ctx, 10*time.Millisecond, 1000*day, zap.NewNop())
	}()
	stop = func() {
		cancel()
		<-done
	}
	r.t.Cleanup(stop)
	return reasons, stop
}

func awaitAlert(t *testing.T, alerts <-chan string, reason string) {
	t.Helper()
	for deadline := time.After(time.Minute); ; {
		select {
		case got := <-alerts:
			if got == reason {
				return
			}
		case <-deadline:
			t.Fatalf("no alert %s", reason)
		}
	}
}

func TestTrimWorksOnAFullStore(t *testing.T) {
	for name, settings := range smallStores() {
		for _, size := range []int{fileSize, 400 << 10, 900 << 10} {
			t.Run(fmt.Sprintf("%s, files of %d bytes", name, size), func(t *testing.T) {
				r := smallRig(t, settings)
				ids := r.fill(size)
				reclaimed, err := r.keeper(retention.Policy{Runs: 1}).Reclaim(t.Context(), time.Now())
				require.NoError(t, err)
				require.Equal(t, len(ids)-1, reclaimed.Runs())
				require.True(t, r.has(ids[len(ids)-1]))
				r.verify()
				_, err = r.commit("app", fileSize)
				require.NoError(t, err)
				require.NoError(t, r.Full())
			})
		}
	}
}

func TestAFullStoreRecoversByItself(t *testing.T) {
	for name, settings := range smallStores() {
		t.Run(name, func(t *testing.T) {
			r := smallRig(t, settings)
			inForce, err := r.commit("idle", fileSize)
			require.NoError(t, err)
			gone, err := r.commit("gone", fileSize)
			require.NoError(t, err)
			ids := r.fill(fileSize)
			keeper := r.keeper(retention.Policy{})
			keeper.Gone = func(_ context.Context, object bus.Key) (bool, error) { return object.Name == "gone", nil }
			keeper.Needed = func(context.Context, bus.Key) ([]string, error) { return ids[1:2], nil }
			alerts, stop := r.serve(keeper)
			awaitAlert(t, alerts, retention.HistoryDroppedReason)
			stop()

			require.InDelta(t, smallLimit*2/3*70/100, r.usage().Used, 3*fileSize, "only what is over the target is dropped")
			for id, isKept := range map[string]bool{inForce: true, gone: false, ids[0]: false, ids[1]: true, ids[2]: false, ids[len(ids)-10]: true} {
				require.Equal(t, isKept, r.has(id), id)
			}
			r.verify()
			_, err = r.commit("app", fileSize)
			require.NoError(t, err)

			r.trim(r.keeper(retention.Policy{Runs: 1}), 0)
			require.True(t, r.has(ids[1]), "a trim with no cluster to ask keeps what a rollback needs")
			keeper.Needed = func(context.Context, bus.Key) ([]string, error) { return nil, nil }
			r.trim(keeper, 0)
			require.False(t, r.has(ids[1]))
			r.verify()
		})
	}
}

func TestAStoreFillsSeveralTimesOverAndRefusesNothing(t *testing.T) {
	r := smallRig(t, smallStores()["an account's limit"])
	keeper := r.keeper(retention.Policy{})
	keeper.Settle = 50 * time.Millisecond
	alerts, stop := r.serve(keeper)
	commitUntil := func(size int64) {
		for i := 0; r.usage().Used < size; i++ {
			_, err := r.commit(fmt.Sprint("app-", i%3), fileSize)
			require.NoError(t, err)
		}
	}
	bound := retention.Bound{}.Of(r.usage())
	for range 10 {
		commitUntil(bound * 85 / 100)
		awaitAlert(t, alerts, retention.NearlyFullReason)
		commitUntil(bound)
		awaitAlert(t, alerts, retention.HistoryDroppedReason)
	}
	stop()
	r.verify()
}

func TestStopKeepsTheHistoryAndStartsNoRun(t *testing.T) {
	r := newRig(t)
	first, err := r.commit("app", 1<<20)
	require.NoError(t, err)
	_, err = r.commit("app", fileSize)
	require.NoError(t, err)
	keeper := r.keeper(retention.Policy{})
	keeper.Bound = retention.Bound{Bytes: 1 << 20, Stop: true}
	alerts, stop := r.serve(keeper)
	awaitAlert(t, alerts, retention.FullReason)
	_, err = r.commit("app", 1)
	require.ErrorIs(t, err, bus.ErrFull)
	require.ErrorContains(t, r.Full(), "--when-full is stop")
	require.True(t, r.has(first))

	stop()
	_, err = r.keeper(retention.Policy{Runs: 1}).Reclaim(t.Context(), time.Now())
	require.NoError(t, err)
	r.serve(keeper)
	require.Eventually(t, func() bool { return r.Full() == nil }, time.Minute, time.Millisecond)
}

func TestWhatIsInForceStaysOverTheBound(t *testing.T) {
	r := newRig(t)
	inForce, err := r.commit("app", 2<<20)
	require.NoError(t, err)
	keeper := r.keeper(retention.Policy{})
	keeper.Bound.Bytes = 1 << 20
	alerts, _ := r.serve(keeper)
	awaitAlert(t, alerts, retention.OverBoundReason)
	require.True(t, r.has(inForce))
	require.NoError(t, r.Full())
}

func TestRunsDuringADropAreNoReasonToWarn(t *testing.T) {
	r := newRig(t)
	const bound = 1 << 20
	commitUntil := func(size int64) {
		for r.usage().Used < size {
			_, err := r.commit("app", fileSize)
			assert.NoError(t, err)
		}
	}
	commitUntil(bound)
	keeper := r.keeper(retention.Policy{})
	keeper.Bound.Bytes = bound
	var once sync.Once
	keeper.Needed = func(context.Context, bus.Key) ([]string, error) {
		once.Do(func() { commitUntil(2 * bound) })
		return nil, nil
	}
	alerts, stop := r.serve(keeper)
	for dropped := 0; dropped < 2; {
		reason := <-alerts
		require.NotEqual(t, retention.OverBoundReason, reason)
		if reason == retention.HistoryDroppedReason {
			dropped++
		}
	}
	stop()
	require.Less(t, r.usage().Used, int64(bound))
	r.verify()
}
