package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

func TestQuietRunsCostABoundedRecord(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.serve(t, "--data-dir", own.dataDir, "--trim-interval=50ms")
	team, runs := teamOfTwo(t, own), visitStore(t, own.dataDir)
	ended := map[bus.Key]chan store.Entry{
		team.logKey("Kustomization", "app"):  make(chan store.Entry, 1000),
		team.logKey("GitRepository", "repo"): make(chan store.Entry, 1000),
	}
	stop, err := runs.Log.Follow(t.Context(), bus.Key{}, func(entry store.Entry, _ error) {
		if entry.Ended() {
			ended[entry.Object] <- entry
		}
	})
	must(t, err)
	defer stop()
	team.patch(team.kustomization("app"), "spec: {interval: 1s}")
	team.patch(team.source(), "spec: {interval: 1s}")

	for object, ends := range ended {
		var seen []store.Entry
		for len(seen) < 10 {
			select {
			case last := <-ends:
				seen = append(seen, last)
			case <-patience(t).Done():
				t.Fatalf("%s has stopped running", object)
			}
		}
		require.Equal(t, seen[4].Payloads, seen[9].Payloads, "a quiet run stores no payload")
		kept, err := runs.Log.Runs(t.Context(), object, 100)
		must(t, err)
		require.LessOrEqual(t, len(kept), 8, "two that are not quiet, and the newest few")
		quiet, size := kept[len(kept)-2], 0
		for _, entry := range quiet {
			size += len(entry.Stored)
		}
		require.Less(t, size, 16<<10)
		t.Logf("a quiet run of a %s has %d events, of %d bytes", object.Kind, len(quiet), size)
	}
	own.stopServing(t)
	own.run(t, "verify", "--data-dir", own.dataDir)
}
