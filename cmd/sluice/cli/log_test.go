package cli

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// execute runs a command in this process, and returns what it printed.
func execute(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(args)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

// hostRuns fills a data folder with a failed run and one that waits, and keeps it open.
func hostRuns(t *testing.T, dir string) (hosted *bus.Bus, shown *strings.Replacer) {
	t.Helper()
	hosted, err := bus.Host(t.Context(), dir, bus.DefaultSyncInterval)
	require.NoError(t, err)
	t.Cleanup(hosted.Close)
	log, noon := store.NewLog(hosted), time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	revision := "main@sha1:" + strings.Repeat("ab", 20)
	var head store.Entry
	var pairs []string
	for _, event := range []store.Event{
		{Stage: store.Start, Next: "fetch", Outcome: store.Succeeded, Reason: "Interval"},
		{Stage: "fetch", Next: "build", Outcome: store.Succeeded, Revision: revision, Took: 1234 * time.Millisecond, Attempt: 2, Message: "3 files"},
		{Stage: "build", Next: store.End, Outcome: store.Failed, Revision: revision, Took: 8 * time.Millisecond, Reason: "BuildFailed", Message: "a\tb.yaml:\n\x1b[2Jbad"},
		{Stage: store.Start, Next: "fetch", Outcome: store.Succeeded, Reason: "New\nRevision"},
	} {
		event.Object = bus.Key{Cluster: store.LocalCluster, Kind: "Kustomization", Namespace: "team", Name: "app"}
		event.Time = noon
		if event.Stage != store.Start {
			event.Run, event.Time = head.Run, head.Time.Add(event.Took)
		}
		head, err = log.Append(t.Context(), head, event)
		require.NoError(t, err)
		pairs = append(pairs, head.Run, head.Run[:2]+"xxxxxxxx", event.Time.Local().Format(time.DateTime), "YYYY-MM-DD hh:mm:ss")
	}
	return hosted, strings.NewReplacer(pairs...)
}

func TestLog(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	dir := filepath.Join(state, "sluice")
	hosted, shown := hostRuns(t, dir)
	log := func(t *testing.T, args ...string) string {
		t.Helper()
		out, err := execute(t, append([]string{"log"}, args...)...)
		require.NoError(t, err)
		return "\n" + shown.Replace(out)
	}
	const list = `
ID          OBJECT                  REVISION            TRIGGER        OUTCOME          STARTED              TOOK
1-xxxxxxxx  Kustomization/team/app  main@sha1:abababab  Interval       failed in build  YYYY-MM-DD hh:mm:ss  1.2s
4-xxxxxxxx  Kustomization/team/app  -                   New\nRevision  waits for fetch  YYYY-MM-DD hh:mm:ss  -
`
	t.Run("lists the runs of the default folder while it is served", func(t *testing.T) {
		require.Equal(t, list, log(t))
	})
	t.Run("needs no key for outside servers", func(t *testing.T) {
		url, err := os.ReadFile(filepath.Join(dir, "endpoint"))
		require.NoError(t, err)
		require.Equal(t, list, log(t, "--nats", string(url)))
	})
	t.Run("shows a run, whose text stays text", func(t *testing.T) {
		require.Equal(t, `
run       1-xxxxxxxx
object    Kustomization/team/app
revision  main@sha1:abababababababababababababababababababab
outcome   failed in build

TIME                 STAGE  OUTCOME    TOOK  DETAIL
YYYY-MM-DD hh:mm:ss  start  succeeded  -     Interval
YYYY-MM-DD hh:mm:ss  fetch  succeeded  1.2s  (attempt 2) 3 files
YYYY-MM-DD hh:mm:ss  build  failed     8ms   BuildFailed: a b.yaml:
                                             \x1b[2Jbad
`, log(t, "1"))
	})
	t.Run("prints JSON", func(t *testing.T) {
		require.JSONEq(t, `{"runs": [{
			"id": "4-xxxxxxxx", "object": {"cluster": "local", "kind": "Kustomization", "namespace": "team", "name": "app"},
			"trigger": "New\nRevision", "waitsFor": "fetch", "stage": "start", "started": "2026-01-02T12:00:00Z"
		}]}`, log(t, "-o", "json", "--limit", "1"))

		var run struct {
			Outcome string        `json:"outcome"`
			Events  []store.Entry `json:"events"`
		}
		require.NoError(t, json.Unmarshal([]byte(log(t, "1", "-o", "json")), &run))
		require.Equal(t, "failed", run.Outcome)
		require.Len(t, run.Events, 3)
		require.Equal(t, run.Events[1].Digest, run.Events[2].Previous)
	})
	t.Run("says when its filters leave nothing", func(t *testing.T) {
		for owner, want := range map[string]string{"team/app": "", "team/ap": "Nothing in the kept runs matches.\n"} {
			var remarks strings.Builder
			root := newRootCommand()
			root.SetOut(io.Discard)
			root.SetErr(&remarks)
			root.SetArgs([]string{"log", "-k", owner})
			require.NoError(t, root.ExecuteContext(t.Context()))
			require.Equal(t, want, remarks.String())
		}
	})
	t.Run("fails on an unknown run", func(t *testing.T) {
		_, err := execute(t, "log", "2")
		require.ErrorIs(t, err, store.ErrNoRun)
	})
	t.Run("lists the same once serve has stopped", func(t *testing.T) {
		hosted.Close()
		require.Equal(t, list, log(t, "--data-dir", dir))
		require.NoFileExists(t, filepath.Join(dir, "key"))
	})
}

func TestLogRefusesWrongCalls(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for flag, message := range map[string]string{"--limit=0": "1 or more", "--output=yaml": "text or json"} {
		_, err := execute(t, "log", flag)
		requireWrongCall(t, err, message)
	}
}

func requireWrongCall(t *testing.T, err error, message string) {
	t.Helper()
	require.ErrorContains(t, err, message)
	_, wrongCall := errors.AsType[usageError](err)
	require.True(t, wrongCall, "%v is not a usage error", err)
}
