package history_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/store"
)

func TestARepairIsAmongTheChangesOfWhatItWrote(t *testing.T) {
	w := newWorld(t)
	applied := configMaps("a=1", "b=1")
	w.run(app, applied)
	cluster := w.clusters[owner(app)]
	repair := plan{owner: owner(app), files: applied}
	repair.owner.Kind += store.RepairSuffix
	w.clusters[repair.owner] = cluster

	cluster["ConfigMap/team/a"] = "drifted"
	w.record(repair)
	w.record(repair)
	delete(cluster, "ConfigMap/team/a")
	w.record(repair)
	w.run(app, configMaps("a=2", "b=1"))

	all := []string{"1 create a", "2 repair a", "4 repair a", "5 update a /data/value 1→2 (a.yaml:5 build)"}
	require.Equal(t, all, w.changes(history.Query{Object: "ConfigMap/a"}))
	require.Equal(t, all, w.changes(history.Query{Object: "ConfigMap/a", Owner: owner(app), WithRepairs: true, Applied: true}))
	require.Equal(t, all[:3], w.changes(history.Query{Object: "ConfigMap/a", Revision: commit(applied)}))
	require.Equal(t, []string{"1 create b"}, w.changes(history.Query{Object: "ConfigMap/b"}))
}
