package history_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/store"
)

func TestAGapInTheLog(t *testing.T) {
	w := newWorld(t)
	w.run(app, configMaps("a=1", "b=1", "c=1", "d=1"))
	w.run(app, configMaps("a=2", "b=1", "c=1", "d=1"))
	delete(w.clusters[owner(app)], "ConfigMap/team/b") // by a run that is lost
	w.record(plan{owner: owner(app), files: configMaps("a=2", "d=1"), gap: &store.Gap{Run: "99-lost", Head: "sha256:lost"}})
	delete(w.clusters[owner(app)], "ConfigMap/team/d")
	w.run(app, configMaps("a=2"))

	t.Run("makes no orphan of what a lost run may have deleted", func(t *testing.T) {
		require.Equal(t, []string{"3 gone b", "3 delete c", "4 orphan d"}, w.changes(history.Query{Since: day(3)}))
	})
	t.Run("is found at either end of a period", func(t *testing.T) {
		inside := day(2).Add(time.Hour)
		for name, test := range map[string]struct {
			query history.Query
			want  []bus.Key
		}{
			"since":         {history.Query{Since: inside}, []bus.Key{owner(app)}},
			"until":         {history.Query{Since: day(1), Until: inside}, []bus.Key{owner(app)}},
			"both":          {history.Query{Since: inside, Until: inside.Add(time.Hour)}, []bus.Key{owner(app)}},
			"before it":     {history.Query{Since: day(1), Until: day(1).Add(time.Hour)}, nil},
			"after it":      {history.Query{Since: day(3).Add(time.Hour)}, nil},
			"another owner": {history.Query{Since: inside, Owner: owner("local:other")}, nil},
			"a hidden one":  {history.Query{Since: inside, Allows: func(bus.Key) bool { return false }}, nil},
		} {
			got, err := w.InGap(t.Context(), test.query)
			require.NoError(t, err)
			require.Equal(t, test.want, got, name)
		}
	})
}
