package preview_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/rendertest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// Each store has its own key for digests, and each fetch its own time.
var ofOneStore = regexp.MustCompile(`hmac-sha256:[0-9a-f]+|\d{4}-\d\d-\d\dT[0-9:.]+Z`)

// recordOf renders each folder, and returns each object's events. They have their payloads' values in place of digests.
func recordOf(t *testing.T, runs *engine.Engine, roots []string) map[bus.Key][]store.Event {
	t.Helper()
	previewer, err := preview.StartOn(t.Context(), runs, rendertest.Workers())
	require.NoError(t, err)
	defer previewer.Close()
	for i, root := range roots {
		_, err := previewer.Render(t.Context(), preview.Options{Name: fmt.Sprint(i), Root: root, Path: treegen.Entry, Offline: true})
		require.NoError(t, err)
	}
	record := map[bus.Key][]store.Event{}
	for entry, err := range runs.Log.Events(t.Context(), bus.Key{}, 1) {
		require.NoError(t, err)
		event := entry.Event
		event.Run = ""
		event.Previous = ""
		event.Time = time.Time{}
		event.Took = 0
		event.Message = ofOneStore.ReplaceAllString(event.Message, "")
		for slot, digest := range entry.Payloads {
			value, err := runs.Payloads(entry).Content.Get(t.Context(), digest)
			require.NoError(t, err)
			event.Payloads[slot] = ofOneStore.ReplaceAllString(string(value), "")
		}
		record[event.Object] = append(record[event.Object], event)
	}
	return record
}

func TestALocalLogHasTheRecordThatNATSHas(t *testing.T) {
	const seeds = 15
	var roots []string
	for seed := range uint64(seeds) {
		root := t.TempDir()
		require.NoError(t, treegen.Generate(seed).Write(root))
		roots = append(roots, root)
	}
	server, err := bus.InMemory(t.Context())
	require.NoError(t, err)
	defer server.Close()
	key, err := store.RandomKey()
	require.NoError(t, err)
	overNATS, err := engine.New(t.Context(), server, key, zap.NewNop())
	require.NoError(t, err)

	want := recordOf(t, overNATS, roots)
	require.Greater(t, len(want), 2*seeds)
	require.Equal(t, want, recordOf(t, engine.NewLocal(bus.NewLocal(), store.NewLocalPayloads(), zap.NewNop()), roots))
}
