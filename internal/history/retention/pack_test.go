package retention_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/natscluster"
	"github.com/sluice-gitops/sluice/test/kit/suite"
)

// apps is some objects that share a source, and whose renders no commit changes.
type apps struct {
	*rig
	inputs []*stages.Payloads
	// last has the id of each object's last run, and revisions each commit's revision.
	last, revisions []string
}

func newApps(r *rig, count int) *apps {
	a := &apps{rig: r, last: make([]string, count)}
	for range count {
		inputs := r.NewPayloads()
		for slot := range 9 { // as many as a Kustomization has of its own
			require.NoError(r.t, stages.Slot[string](fmt.Sprint("own.", slot)).Put(r.t.Context(), inputs, rand.Text()))
		}
		a.inputs = append(a.inputs, inputs)
	}
	return a
}

func appKey(i int) bus.Key { return named(fmt.Sprintf("app-%03d", i)) }

// commit gives each object the run of two events that reuses its render.
func (a *apps) commit(fileSize int) error {
	ctx := a.t.Context()
	file := make([]byte, fileSize)
	rand.Read(file)
	revision := fmt.Sprintf("main@sha1:%.20x", sha256.Sum256(file))
	shared := a.NewPayloads()
	err := errors.Join(putTree(ctx, shared, file), stages.Slot[string]("shared").Put(ctx, shared, revision))
	for i := 0; i < len(a.inputs) && err == nil; i++ {
		inputs := stages.NewPayloads(shared.Content, a.inputs[i].Digests)
		maps.Copy(inputs.Digests, shared.Digests)
		plan := engine.Plan{Object: appKey(i), Route: []stages.Name{stages.Gate, stages.Apply}, Inputs: inputs, Revision: revision, Reuses: a.last[i]}
		plan.Reason = "SourceChanged"
		var first store.Entry
		first, err = a.Start(ctx, plan)
		if err == nil {
			a.last[i] = first.Run
			_, err = a.ConcludeThrough(ctx, first, stages.Apply, stages.NewPayloads(shared.Content, nil), "5 objects unchanged; the watch saw no drift")
		}
	}
	a.revisions = append(a.revisions, revision)
	return err
}

func (a *apps) commits(count, fileSize int) {
	a.t.Helper()
	for range count {
		require.NoError(a.t, a.commit(fileSize))
	}
	require.NoError(a.t, history.New(a.Bus, a.Content).CatchUp(a.t.Context()))
}

func (r *rig) pack() {
	r.t.Helper()
	require.NoError(r.t, r.keeper(retention.Policy{}).Pack(r.t.Context()))
}

func (r *rig) events() (entries []store.Entry) {
	r.t.Helper()
	for entry, err := range r.Log.Events(r.t.Context(), bus.Key{}, 0) {
		require.NoError(r.t, err)
		entries = append(entries, entry)
	}
	return entries
}

func (r *rig) query(q history.Query) []store.Run {
	r.t.Helper()
	past := history.New(r.Bus, r.Content)
	window, err := past.Advance(r.t.Context(), history.Window{})
	require.NoError(r.t, err)
	runs, err := past.Runs(r.t.Context(), q, window)
	require.NoError(r.t, err)
	return runs
}

func (r *rig) messages() int {
	extent, err := r.Bus.Extent(r.t.Context())
	require.NoError(r.t, err)
	return int(extent.Events)
}

func TestTheRunsThatACommitLeavesUnchangedTakeFewBytes(t *testing.T) {
	const commits = 5
	a := newApps(newRig(t), 200)
	a.commits(3, 16)
	a.pack()
	before := a.usage().Used
	a.commits(commits, 16)
	unpacked := (a.usage().Used - before) / commits
	a.pack()
	packed := (a.usage().Used - before) / commits
	t.Logf("a commit to 200 objects stores %d bytes, and %d once it is packed", unpacked, packed)
	require.Greater(t, unpacked, int64(500<<10), "the events are as large as real ones")
	require.Less(t, packed, int64(12<<10))
}

func TestPackingChangesNoAnswer(t *testing.T) {
	a := newApps(newRig(t), 12)
	a.play("a1 ~a2 ~a3 b4 a5 ~a6 ~a7")
	a.commits(12, 16)
	reader := a.another()
	type answers struct {
		events  []store.Entry
		queries [][]store.Run
		counts  map[bus.Key]uint64
		heads   []store.Entry
	}
	ask := func(r *rig) (got answers) {
		got.events = r.events()
		for _, q := range []history.Query{{}, {Limit: 30}, {Owner: appKey(3)}, {Revision: "main"}, {Revision: a.revisions[4]}, {Revision: a.revisions[4], Owner: appKey(3)}} {
			runs := r.query(q)
			require.NotEmpty(t, runs)
			got.queries = append(got.queries, runs)
		}
		var err error
		got.counts, err = r.Bus.Count(t.Context(), bus.Key{}, store.Start)
		require.NoError(t, err)
		for _, stage := range []string{"", store.Start, "build", "apply"} {
			head, err := r.Log.Last(t.Context(), named("app"), stage)
			require.NoError(t, err)
			got.heads = append(got.heads, head)
		}
		return got
	}
	want := ask(reader)

	var packing errgroup.Group
	done := make(chan struct{})
	for _, packer := range []*rig{a.rig, a.another()} {
		packing.Go(func() error { return packer.keeper(retention.Policy{}).Pack(t.Context()) })
	}
	go func() {
		_ = packing.Wait() // checked below
		close(done)
	}()
	for isDone := false; !isDone; {
		select {
		case <-done:
			isDone = true
		case <-time.After(10 * time.Millisecond):
		}
		require.Equal(t, want.events, reader.events(), "while two processes pack")
	}
	if err := packing.Wait(); err != nil {
		require.ErrorIs(t, err, bus.ErrConflict)
	}
	require.Less(t, a.messages(), len(want.events)/4)
	got := ask(reader)
	for object, count := range want.counts {
		require.GreaterOrEqual(t, got.counts[object], count) // each of the two processes may have written a pack
	}
	want.counts = got.counts
	require.Equal(t, want, got)
	reader.verify()

	var backup bytes.Buffer
	_, err := store.Backup(t.Context(), a.Bus, &backup)
	require.NoError(t, err)
	file, err := store.OpenBackup(bytes.NewReader(backup.Bytes()))
	require.NoError(t, err)
	empty, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	require.NoError(t, file.Restore(t.Context(), empty))
	restored := rigOn(t, empty, a.dir)
	require.Equal(t, want, ask(restored))
	restored.verify()

	digestKey, err := restored.Bus.Payload(t.Context(), "keys.digest")
	require.NoError(t, err)
	require.True(t, bytes.HasPrefix(digestKey.Data, []byte(`{"format":2,`)), "a release that knows no packs must not open the store")
}

func TestTheRestOfARunIsPackedOnceAnotherRenderFollows(t *testing.T) {
	a := newApps(newRig(t), 12)
	renderAndReuse := func() int {
		for i := range a.inputs {
			head, err := a.Start(t.Context(), engine.Plan{Object: appKey(i), Route: []stages.Name{stages.Build, stages.Apply}, Inputs: a.inputs[i]})
			for err == nil && !head.Ended() {
				head, err = a.Conclude(t.Context(), head, "", nil)
			}
			require.NoError(t, err)
		}
		a.commits(10, 16)
		a.pack()
		return a.messages()
	}
	require.InDelta(t, renderAndReuse(), renderAndReuse(), 1, "only a pack may be added")
}

func TestRetentionDropsPackedRuns(t *testing.T) {
	a := newApps(newRig(t), 12)
	a.commits(2, 16)
	needed := a.last[0]
	a.commits(12, 16)
	a.pack()
	before := a.usage()
	keeper := a.keeper(retention.Policy{Runs: 4})
	keeper.Needed = func(context.Context, bus.Key) ([]string, error) { return []string{needed}, nil }
	require.NoError(t, keeper.SkipPast(t.Context()))
	reclaimed, err := keeper.Reclaim(t.Context(), time.Now())
	require.NoError(t, err)
	require.Equal(t, 12*10-1, reclaimed.Runs())
	require.Equal(t, 9*3, reclaimed.Payloads)
	require.Len(t, a.query(history.Query{}), 12*4+1)
	require.Len(t, a.query(history.Query{Revision: a.revisions[1]}), 1)
	require.Len(t, a.query(history.Query{Revision: a.revisions[10]}), 12)
	require.Less(t, a.usage().Index, before.Index)
	a.verify()

	keeper.Policy.Age = day
	keeper.Gone = func(context.Context, bus.Key) (bool, error) { return true, nil }
	a.trim(keeper, 2*day)
	require.Zero(t, a.messages())
}

func TestAFullStoreWithPacksRecovers(t *testing.T) {
	a := newApps(smallRig(t, smallStores()["a server's limit"]), 12)
	a.commits(14, fileSize)
	a.pack()
	a.commits(10, fileSize)
	a.fill(fileSize / 2)
	alerts, stop := a.serve(a.keeper(retention.Policy{}))
	awaitAlert(t, alerts, retention.HistoryDroppedReason)
	stop()
	require.Less(t, a.usage().Used, int64(smallLimit*2/3*80/100))
	require.Empty(t, a.query(history.Query{Revision: a.revisions[0]}))
	a.verify()
	a.commits(1, fileSize)
}

func TestAFullStoreIsPackedBeforeItLosesMoreHistory(t *testing.T) {
	a := newApps(smallRig(t, smallStores()["an account's limit"]), 12)
	for err := error(nil); err == nil; {
		err = a.commit(16)
	}
	require.ErrorIs(t, a.Full(), bus.ErrFull)
	alerts, stop := a.serve(a.keeper(retention.Policy{}))
	awaitAlert(t, alerts, retention.HistoryDroppedReason)
	stop()
	require.Less(t, a.usage().Used, int64(smallLimit/4))
	require.Greater(t, len(a.query(history.Query{Owner: appKey(0)})), len(a.revisions)*3/4)
	a.verify()
}

func TestAKeeperThatHasForgottenThePastStillTrimsIt(t *testing.T) {
	r := newRig(t)
	r.play("a1 a2 ~a3")
	r.serve(r.keeper(retention.Policy{Runs: 3}))
	awaitRuns := func(want int) {
		require.Eventually(t, func() bool { return len(r.runs()) == want }, time.Minute, time.Millisecond)
	}
	r.play("~a4 ~a5 ~a6 ~a7 a8")
	awaitRuns(6)
	r.wantRuns("a1 a2 ~a5 ~a6 ~a7 a8")
	r.play("a9")
	awaitRuns(6)
	r.wantRuns("a2 ~a5 ~a6 ~a7 a8 a9")
}

func TestMorePackedEventsThanOneMessageHolds(t *testing.T) {
	r := newRig(t)
	for range 300 {
		noise := make([]byte, 4<<10)
		rand.Read(noise)
		plan := r.plan("app", nil, stages.Apply)
		plan.Message = fmt.Sprintf("%x", noise)
		first, err := r.Start(t.Context(), plan)
		require.NoError(t, err)
		_, err = r.Conclude(t.Context(), first, "", nil)
		require.NoError(t, err)
	}
	want := r.events()
	r.pack()
	require.InDelta(t, 6, r.messages(), 1)
	require.Equal(t, want, r.another().events())
	r.trim(r.keeper(retention.Policy{Runs: 100}), 0)
	require.Equal(t, want[400:], r.another().events())
	r.verify()
}

func TestAClusterWithAnAccountsLimitPacksAndStaysWithinItsBound(t *testing.T) {
	suite.NeedsPrograms(t)
	const replicas = 3
	settings := fmt.Sprintf("no_auth_user: sluice\naccounts { A { users: [{user: sluice}], jetstream { max_file: %d } } }", replicas*smallLimit)
	cluster, err := natscluster.Start(t.Context(), t.TempDir(), settings)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	connected, err := bus.Connect(t.Context(), cluster.URL())
	require.NoError(t, err)
	a := newApps(rigOn(t, connected, t.TempDir()), 12)
	a.commits(12, 80<<10)
	// The nodes tell each other of their usage now and then.
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.InDelta(t, smallLimit, a.usage().Limit, 1<<10) }, time.Minute, 100*time.Millisecond)
	a.commits(2, 80<<10)
	alerts, stop := a.serve(a.keeper(retention.Policy{}))
	awaitAlert(t, alerts, retention.HistoryDroppedReason)
	stop()
	require.True(t, a.Bus.MayBePacked(a.query(history.Query{Revision: a.revisions[10]})[0].First().Sequence))
	a.verify()
}
