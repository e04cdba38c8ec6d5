package engine_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/store"
)

func TestARunAsksNATSForNothingThatItsProcessHasWritten(t *testing.T) {
	t.Parallel()
	const runs = 50
	dir := t.TempDir()
	hosted, err := bus.Host(t.Context(), dir, time.Minute)
	require.NoError(t, err)
	r := rigOn(t, hosted)
	url, err := os.ReadFile(filepath.Join(dir, "endpoint"))
	require.NoError(t, err)
	listener, err := nats.Connect(string(url))
	require.NoError(t, err)
	defer listener.Close()
	reads, err := listener.SubscribeSync("$JS.API.DIRECT.GET.>")
	require.NoError(t, err)
	require.NoError(t, listener.Flush())

	const shared, own = stages.Slot[string]("shared"), stages.Slot[string]("own")
	build := worker("build", func(ctx context.Context, job *stages.Job) error {
		if err := shared.Put(ctx, job.Payloads, "the same in every run"); err != nil {
			return err
		}
		return own.Put(ctx, job.Payloads, job.Name)
	})
	patch := worker("patch", func(ctx context.Context, job *stages.Job) error {
		_, err := own.Get(ctx, job.Payloads)
		return err
	})
	build.Pure = true
	patch.Pure = true
	r.work(build, patch)
	for i := range runs {
		require.Equal(t, store.Succeeded, r.await(r.start(fmt.Sprint("app-", i), "build", "patch"), store.End).Outcome)
	}

	require.NoError(t, listener.Flush())
	var others []string
	for pending, _, _ := reads.Pending(); pending > 0; pending-- {
		read, err := reads.NextMsg(patience)
		require.NoError(t, err)
		if !strings.HasSuffix(read.Subject, "notices.sweep") {
			others = append(others, read.Subject)
		}
	}
	// Each run reads its object's head once. The rest is room for the polls, and for caches that expire on a slow machine.
	require.GreaterOrEqual(t, len(others), runs)
	require.Less(t, len(others), 2*runs, "%q", others)
}
