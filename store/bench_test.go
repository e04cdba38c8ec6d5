package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

// BenchmarkOutcome measures what recording one stage costs: a put of 4 KiB and an append.
func BenchmarkOutcome(b *testing.B) {
	for _, sync := range []struct {
		name     string
		interval time.Duration
	}{{"always", bus.SyncAlways}, {"1s", time.Second}, {"2m", 2 * time.Minute}} {
		b.Run("sync="+sync.name, func(b *testing.B) {
			hosted, err := bus.Host(b.Context(), b.TempDir(), sync.interval)
			require.NoError(b, err)
			defer hosted.Close()
			log, payloads := store.NewLog(hosted), open(b, hosted)
			var head store.Entry
			for b.Loop() {
				digest, err := payloads.Put(b.Context(), noise(4<<10))
				require.NoError(b, err)
				head, err = log.Append(b.Context(), head, store.Event{
					Object: named("app"), Stage: "build", Next: "patch", Payloads: map[string]string{"objects": digest},
				})
				require.NoError(b, err)
			}
		})
	}
}
