package audit_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/audit"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func app() bus.Key {
	return bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: "team", Name: "app"}
}

type rig struct {
	*engine.Engine
	t *testing.T
}

func newRig(t *testing.T) *rig {
	key, err := store.RandomKey()
	require.NoError(t, err)
	runs, err := engine.New(t.Context(), newBus(t), key, zap.NewNop())
	require.NoError(t, err)
	return &rig{runs, t}
}

func newBus(t *testing.T) *bus.Bus {
	b, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// play records a run for each letter: a applies, f fails to, q applies and is quiet, and p is quiet with no apply.
func (r *rig) play(letters string) error {
	ctx := r.t.Context()
	for _, letter := range letters {
		before, err := r.Log.Last(ctx, app(), store.Start)
		if err != nil {
			return err
		}
		plan := engine.Plan{Object: app(), Route: []stages.Name{stages.Gate, stages.Apply}, Inputs: r.NewPayloads(), Message: string(letter)}
		if plan.AfterQuiet = strings.ContainsAny(before.Message, "pq"); letter == 'p' {
			plan.Route = plan.Route[:1]
		}
		if letter == 'p' || letter == 'q' {
			plan.Reason = "Interval"
		}
		if err := stages.OwnerSlot.Put(ctx, plan.Inputs, stages.Owner{Generation: int64(before.Sequence)}); err != nil {
			return err
		}
		head, err := r.Start(ctx, plan)
		for err == nil && !head.Ended() {
			var cause error
			if letter == 'f' && head.Next == string(stages.Apply) {
				cause = errors.New("refused")
			}
			head, err = r.Conclude(ctx, head, "", cause)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) keeper(runs int) *retention.Keeper {
	return &retention.Keeper{Engine: r.Engine, Policy: retention.Policy{Runs: runs}, Settle: time.Nanosecond}
}

func (r *rig) trim(runs int) {
	_, err := r.keeper(runs).Trim(r.t.Context(), time.Now())
	require.NoError(r.t, err)
}

func (r *rig) head(ctx context.Context) (audit.Heads, error) {
	head, err := r.Log.Head(ctx, app())
	return audit.Heads{Of: map[bus.Key]string{app(): head.Digest}}, err
}

func (r *rig) events() (records []bus.Record) {
	for record, err := range r.Bus.AllEvents(r.t.Context()) {
		require.NoError(r.t, err)
		records = append(records, record)
	}
	return records
}

// verify checks a log of records against the rig's own head, payloads and checkpoint.
func (r *rig) verify(records []bus.Record) audit.Report {
	ctx := r.t.Context()
	copied, err := bus.InMemory(ctx)
	require.NoError(r.t, err)
	defer copied.Close()
	refill, err := copied.Refill(ctx)
	require.NoError(r.t, err)
	for _, record := range records {
		require.NoError(r.t, refill.Add(ctx, record))
	}
	require.NoError(r.t, refill.Flush(ctx))
	report, err := audit.Store{Bus: copied, Content: r.Content}.Verify(ctx, bus.Key{}, r.head)
	require.NoError(r.t, err)
	return report
}

func TestEveryEventOfATrimmedLogIsCovered(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.play("aaffppfppppf"))
	r.trim(3)
	checkpoint, err := r.Content.Checkpoint(t.Context(), app())
	require.NoError(t, err)
	require.NotZero(t, checkpoint.Sequence)
	require.NotEmpty(t, checkpoint.Kept)
	records := r.events()
	sound := r.verify(records)
	require.Empty(t, sound.Problems)
	require.Equal(t, len(records), sound.Chains[0].Vouched)

	near := func(report audit.Report, i int) bool {
		return slices.ContainsFunc(report.Problems, func(p audit.Problem) bool {
			return p.Event >= records[max(i-1, 0)].Sequence && p.Event <= records[min(i+1, len(records)-1)].Sequence
		})
	}
	oldestQuiet := slices.IndexFunc(records, func(record bus.Record) bool { return bytes.Contains(record.Data, []byte(`"message":"p"`)) })
	for i, record := range records {
		for name, data := range map[string][]byte{"altered": bytes.Replace(record.Data, []byte(`"time":"2`), []byte(`"time":"1`), 1), "garbled": []byte("{")} {
			altered := slices.Clone(records)
			altered[i].Data = data
			require.True(t, near(r.verify(altered), i), "event %d is %s", record.Sequence, name)
		}
		// Without its start, the oldest quiet run is one that retention has begun to drop.
		require.Equal(t, i != oldestQuiet, near(r.verify(slices.Delete(slices.Clone(records), i, i+1)), i), "event %d is missing", record.Sequence)
		if i > 0 {
			swapped := slices.Clone(records)
			swapped[i-1], swapped[i] = record, records[i-1]
			swapped[i-1].Sequence, swapped[i].Sequence = records[i-1].Sequence, record.Sequence
			require.True(t, near(r.verify(swapped), i), "event %d is moved", record.Sequence)
		}
	}
}

func TestOnlyQuietRunsMayGo(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.play("aaqqa"))
	records := r.events()
	for name, c := range map[string]struct {
		from, to int
		want     audit.Kind
	}{
		"the quiet runs":                     {6, 12, ""},
		"the older quiet run":                {6, 9, ""},
		"one and a part":                     {6, 10, ""},
		"the newer quiet run":                {9, 12, audit.AlteredOrMissing},
		"a run with news":                    {3, 6, audit.AlteredOrMissing},
		"a run with news, and those after":   {3, 12, audit.AlteredOrMissing},
		"the front, with no checkpoint":      {0, 3, audit.Missing},
		"the end":                            {12, 15, audit.AlteredOrMissing},
		"all, while the cluster has its end": {0, 15, audit.Missing},
	} {
		t.Run(name, func(t *testing.T) {
			problems := r.verify(slices.Delete(slices.Clone(records), c.from, c.to)).Problems
			if c.want == "" {
				require.Empty(t, problems)
				return
			}
			require.Len(t, problems, 1)
			require.Equal(t, c.want, problems[0].Kind)
		})
	}
}

func TestQuietRunThatRetentionPinsIsLoose(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.play("aqppppp"))
	r.trim(0)
	report := r.verify(r.events())
	require.Empty(t, report.Problems)
	require.Equal(t, 3, report.Chains[0].Loose)
	require.Equal(t, report.Chains[0].Events-3, report.Chains[0].Vouched)
}

func TestLastingHeadOutlivesQuietRuns(t *testing.T) {
	r := newRig(t)
	verify := func(heads ...string) audit.Report {
		report, err := audit.Store{Bus: r.Bus, Content: r.Content}.Verify(t.Context(), bus.Key{}, func(context.Context) (audit.Heads, error) {
			return audit.Heads{Any: heads}, nil
		})
		require.NoError(t, err)
		return report
	}
	require.NoError(t, r.play("aqa"))
	news := verify().Chains[0].Head
	var noted audit.Chain
	for _, letters := range []string{"", "q", "q"} {
		require.NoError(t, r.play(letters))
		noted = verify().Chains[0]
		require.Equal(t, news, noted.LastingHead)
	}
	require.NoError(t, r.play("qqqqq"))
	r.trim(0)
	require.Empty(t, verify(noted.LastingHead).Problems)
	require.Contains(t, verify(noted.Head).Problems[0].Message, "quiet")
}

func TestVerifyWhileRunsComeAndGo(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.play("a"))
	var working sync.WaitGroup
	var failure error
	done := make(chan struct{})
	working.Go(func() {
		defer close(done)
		keeper := r.keeper(2)
		for round := 0; round < 40 && failure == nil; round++ {
			playErr := r.play("aqqqqqf"[round%3:])
			_, trimErr := keeper.Trim(t.Context(), time.Now())
			_, collectErr := keeper.Collect(t.Context())
			failure = errors.Join(playErr, trimErr, collectErr)
		}
	})
	defer working.Wait()
	for finished := false; !finished; {
		select {
		case <-done:
			finished = true
		default:
		}
		report, err := audit.Store{Bus: r.Bus, Content: r.Content}.Verify(t.Context(), bus.Key{}, r.head)
		require.NoError(t, err)
		require.Empty(t, report.Problems, fmt.Sprint(report.Chains))
	}
	require.NoError(t, failure)
}
