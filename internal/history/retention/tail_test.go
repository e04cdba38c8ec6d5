package retention_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history/retention"
)

func TestKeeperThatSkipsThePast(t *testing.T) {
	month := retention.Policy{Age: 30 * day}
	for name, test := range map[string]struct {
		policy             retention.Policy
		later              time.Duration
		past, since, stays string
	}{
		"drops the oldest of a quiet stretch first": {month, 0, "a1 ~a2 a3 ~a4 ~a5", "~a6 ~a7 ~a8 a9", "a1 ~a2 a3 ~a6 ~a7 ~a8 a9"},
		"keeps the quiet run that is applied":       {month, 0, "a1", "~a2 b3 ~b4 ~b5 ~b6 ~b7 b8", "a1 ~a2 b3 ~b5 ~b6 ~b7 b8"},
		"reads a chain with too many runs":          {retention.Policy{Runs: 2}, 0, "a1 a2", "a3", "a2 a3"},
		"reads a chain whose oldest run is old":     {month, 31 * day, "a1 a2", "a3", "a3"},
		"reads one that has had no run since":       {month, 31 * day, "a1 a2", "", "a2"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.play(test.past)
			keeper := r.keeper(test.policy)
			require.NoError(t, keeper.SkipPast(t.Context()))
			r.play(test.since)
			r.trim(keeper, test.later)
			r.wantRuns(test.stays)
		})
	}
}

func TestTrimAfterARestartReadsNoYoungRun(t *testing.T) {
	r := newRig(t)
	for range 20 {
		r.play("a1 a2")
	}
	keeper := r.keeper(retention.Policy{Age: day, Runs: 100})
	conn := r.conn()
	reads, err := conn.SubscribeSync("$JS.API.>")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())
	require.NoError(t, keeper.SkipPast(t.Context()))
	require.Empty(t, r.trim(keeper, 0))
	require.NoError(t, conn.Flush())
	count, _, err := reads.Pending()
	require.NoError(t, err)
	require.Positive(t, count)
	require.Less(t, count, 10, "the log has 200 events")
}

func (r *rig) conn() *nats.Conn {
	r.t.Helper()
	url, err := os.ReadFile(filepath.Join(r.dir, "endpoint"))
	require.NoError(r.t, err)
	conn, err := nats.Connect(string(url))
	require.NoError(r.t, err)
	r.t.Cleanup(conn.Close)
	return conn
}
